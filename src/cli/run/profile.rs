//! `--profile`: the measured time of each source line, the slowest first.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use tl_runtime::plan::Plan;
use tl_runtime::readable_bytes;
use tl_runtime::report::{CloneTotals, Cost, Job, Report};

use crate::explain::charges::Charge;
use crate::explain::readable::{count, duration, shortened};
use crate::source::{Sources, Span};

const HEADINGS: [&str; 10] =
    ["line", "kernels", "launches", "copies", "bytes", "clones", "cloned", "waiting", "waits", "host"];
const SOURCE_WIDTH: usize = 48;

#[derive(Default)]
struct Row {
    kernels: f64,
    launches: u64,
    copies: f64,
    bytes: u64,
    clones: f64,
    cloned_bytes: u64,
    waiting: f64,
    waits: u64,
    host: f64,
}

impl Row {
    fn add(&mut self, &Cost { job, seconds, count, bytes, .. }: &Cost) {
        *if let Job::Clone(_) = job { &mut self.cloned_bytes } else { &mut self.bytes } += bytes;
        match job {
            Job::Kernel(_) => (self.kernels, self.launches) = (self.kernels + seconds, self.launches + count),
            Job::Wait(_) => (self.waiting, self.waits) = (self.waiting + seconds, self.waits + count),
            Job::Copy(_) => self.copies += seconds,
            Job::Clone(_) => self.clones += seconds,
            Job::Staging(_) | Job::Host(..) | Job::Compiling | Job::Finishing => self.host += seconds,
        }
    }

    fn seconds(&self) -> f64 {
        self.kernels + self.copies + self.clones + self.waiting + self.host
    }

    fn cells(&self, place: String) -> [String; HEADINGS.len()] {
        let time = |seconds: f64| if seconds > 0.0 { duration(seconds) } else { String::new() };
        let number = |number: u64| if number > 0 { count(number) } else { String::new() };
        let size = |bytes: u64| if bytes > 0 { readable_bytes(bytes as usize) } else { String::new() };
        let Self { kernels, launches, copies, bytes, clones, cloned_bytes, waiting, waits, host } = *self;
        let [kernels, copies, clones, waiting, host] = [kernels, copies, clones, waiting, host].map(time);
        [
            place,
            kernels,
            number(launches),
            copies,
            size(bytes),
            clones,
            size(cloned_bytes),
            waiting,
            number(waits),
            host,
        ]
    }
}

pub fn table(report: &Report, plan: &Plan, charges: &[Charge], sources: &Sources) -> String {
    let mut lines = BTreeMap::<_, (&Charge, Row)>::new();
    for cost in report.costs(plan) {
        let charge @ Charge { place, is_backward, .. } = &charges[cost.origin.0];
        lines.entry((place.file, sources.line(*place), is_backward)).or_insert((charge, Row::default())).1.add(&cost);
    }
    let mut lines = Vec::from_iter(lines.into_values());
    lines.sort_by(|(_, a), (_, b)| b.seconds().total_cmp(&a.seconds()));
    let has_one_file = lines.iter().all(|(charge, _)| charge.place.file == lines[0].0.place.file);
    let label = |&Charge { place, is_backward, .. }: &Charge| {
        let line = if has_one_file { sources.line(place).to_string() } else { sources.place(place) };
        if is_backward { line + " backward" } else { line }
    };
    let rows = lines.iter().map(|(charge, row)| {
        let source = sources.whole_lines(Span { end: charge.place.start, ..charge.place });
        (row.cells(label(charge)), shortened(source, SOURCE_WIDTH))
    });
    let rows: Vec<_> = [(HEADINGS.map(str::to_owned), String::new())].into_iter().chain(rows).collect();
    let reason = |(&position, clones): (&usize, &CloneTotals)| {
        let line = label(&charges[plan.launches[position].origin.0]);
        format!("Line {line} copies the whole tensor that it updates, since {}.\n", clones.reason)
    };
    let reasons: IndexSet<String> = report.clones.iter().map(reason).collect();
    aligned(&rows) + &String::from_iter(reasons) + &summary(report, plan.gpus.len())
}

/// A column with nothing under its heading is left out.
fn aligned(rows: &[([String; HEADINGS.len()], String)]) -> String {
    let width = |column: usize| rows.iter().map(|(cells, _)| cells[column].chars().count()).max().unwrap_or(0);
    let is_used = |column: &usize| rows[1..].iter().any(|(cells, _)| !cells[*column].is_empty());
    let columns: Vec<_> = (0..HEADINGS.len()).filter(is_used).map(|column| (column, width(column))).collect();
    let line = |(cells, source): &([String; HEADINGS.len()], String)| {
        let cells: String = columns.iter().map(|&(column, width)| format!("{:>width$}  ", cells[column])).collect();
        format!("{}\n", (cells + source).trim_end())
    };
    if columns.is_empty() { String::new() } else { rows.iter().map(line).collect() }
}

fn summary(Report { timings, gpus, .. }: &Report, gpus_wanted: usize) -> String {
    let [whole, compiling, finishing] =
        [timings.seconds, timings.total(Job::Compiling), timings.total(Job::Finishing)].map(duration);
    let mut summary = format!("The run took {whole}, of which {compiling} went into preparing kernels");
    if !gpus.is_empty() {
        summary += &format!(" and {finishing} into waiting for the GPU at the end");
    }
    if gpus.len() < gpus_wanted {
        summary += ".\nThe CPU emulated a GPU, so these times say nothing about one";
    }
    summary + ".\n"
}
