//! What costs most, and how to remove it.

use std::collections::{BTreeMap, HashSet};

use tl_runtime::device::DeviceId;
use tl_runtime::readable_bytes;

use super::copies::{Copies, NoOverlap};
use super::dry_run::Prediction;
use super::notes::purpose;
use super::rates;
use super::sites::{Site, Stats, Sums};
use crate::explain::readable::duration;
use crate::ir::{NoChunks, NoPrefetch, Op, Schedule};
use crate::source::{Sources, Span};

const MAX_FINDINGS: usize = 5;
/// A cost below this share of the run's time is not reported.
const MIN_SHARE: f64 = 0.05;
/// Kernels are the program's real work, so only a line that has much of it stands out.
const MIN_SHARE_OF_KERNELS: f64 = 0.3;

const SEND_LESS: &str = "send less: a smaller dtype, or only the part that is read; or make it on the GPU";
const FETCH_LESS: &str = "reduce or slice it on the GPU first, so that less comes back";

pub struct Finding {
    pub span: Span,
    pub what: String,
    /// As in `about 2 ms, 30% of the run`.
    pub cost: String,
    pub fix: String,
    seconds: f64,
}

pub fn costliest(prediction: &Prediction, copies: &[Copies], sources: &Sources) -> Vec<Finding> {
    let mut search = Search { prediction, sources, findings: Vec::new(), reported: HashSet::new() };
    // Round trips come first, since each accounts for its wait and its copies, which must not be reported again.
    copies.iter().for_each(|upload| search.round_trip(upload, copies));
    search.streaming(copies);
    search.waits_in_loops();
    copies.iter().for_each(|copies| search.slow_copy(copies));
    search.slow_lines();
    search.findings.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    search.findings.truncate(MAX_FINDINGS);
    search.findings
}

struct Search<'a> {
    prediction: &'a Prediction<'a>,
    sources: &'a Sources,
    findings: Vec<Finding>,
    /// The sites that a finding accounts for.
    reported: HashSet<usize>,
}

impl Search<'_> {
    fn add(&mut self, span: Span, seconds: f64, what: String, fix: impl Into<String>) {
        let share = match 100.0 * self.share(seconds) {
            ..1.0 => "under 1%".to_owned(),
            share => format!("{share:.0}%"),
        };
        let cost = format!("an estimated {}, {share} of the run", duration(seconds));
        self.findings.push(Finding { span, what, cost, fix: fix.into(), seconds });
    }

    fn share(&self, seconds: f64) -> f64 {
        (seconds / self.prediction.seconds).min(1.0)
    }

    fn round_trip(&mut self, upload: &Copies, copies: &[Copies]) {
        let Some(site) = upload.stats.from_download else { return };
        let Some(download) = copies.iter().find(|copies| copies.sites.contains(&site)) else { return };
        let wait = download.stats.wait.filter(|wait| !self.reported.contains(wait));
        let idle = wait.map_or(0.0, |wait| self.prediction.sites[wait].stats.sums.seconds);
        self.reported.extend(upload.sites.iter().chain(&download.sites).chain(&wait));
        let (gone, back, line) = (download.names(), upload.names(), self.sources.line(upload.span));
        let what = format!("a round trip, {}: {gone} to the CPU, and back as {back} on line {line}", upload.how_often);
        let fix = "do the work between on the GPU: drop its `@cpu` or `.cpu()`, or write `@cuda`";
        self.add(download.span, idle.max(upload.stats.sums.seconds + download.stats.sums.seconds), what, fix);
    }

    fn streaming(&mut self, copies: &[Copies]) {
        let mut streamed = BTreeMap::<DeviceId, Vec<&Copies>>::new();
        copies.iter().filter(|it| it.stats.is_streamed).for_each(|it| streamed.entry(it.to).or_default().push(it));
        for (gpu, copies) in streamed {
            self.reported.extend(copies.iter().flat_map(|copies| &copies.sites));
            let sums = copies.iter().fold(Sums::default(), |sums, copies| sums.plus(1.0, copies.stats.sums));
            let all = readable_bytes(sums.bytes as usize);
            let what = format!("the CPU's tensors do not all fit on {gpu}, so about {all} is streamed in");
            let largest = copies.iter().max_by_key(|copies| copies.stats.max_bytes).unwrap_or(&copies[0]);
            self.add(
                largest.span,
                sums.seconds,
                what,
                "allow more with `--gpu-memory`, or store weights as f16 or bf16",
            );
        }
    }

    fn waits_in_loops(&mut self) {
        let (sites, sources) = (&self.prediction.sites, self.sources);
        let mut lines = BTreeMap::<_, (usize, usize, Stats)>::new();
        for (at, site) in sites.reached().filter(|(at, _)| !self.reported.contains(at)) {
            if let (&Op::Schedule(Schedule::Sync(cause)), Some(around)) = (&site.instruction.op, site.around) {
                let line = (site.span().file, sources.line(site.span()), cause);
                lines.entry(line).or_insert((at, around, Stats::default())).2.merge(&site.stats);
            }
        }
        let outer_loops: HashSet<_> =
            sites.reached().filter(|(_, it)| it.instruction.op.is_loop()).map(|(_, it)| it.around).collect();
        for ((.., cause), (at, around, Stats { sums, certainty, .. })) in lines {
            // Such a wait keeps the host from running ahead, which costs more on a GPU that is faster than assumed.
            let is_every_iteration =
                sites.is_on_every_iteration(around, sums.count) && !outer_loops.contains(&Some(around));
            if sums.count > 1.0 && sums.seconds > 0.0 && (is_every_iteration || self.share(sums.seconds) >= MIN_SHARE) {
                let how_often = sites.how_often(at, sums.count, certainty, sources);
                let what =
                    format!("a wait inside a loop, {how_often}, {}: the GPU stands idle after each", purpose(cause));
                self.add(sites[at].span(), sums.seconds, what, fix_for_wait(cause));
            }
        }
    }

    fn slow_copy(&mut self, copies @ Copies { span, stats, to, no_overlap, .. }: &Copies) {
        if self.reported.contains(&copies.sites[0]) || self.share(stats.sums.seconds) < MIN_SHARE {
            return;
        }
        // The time of a small copy is that of issuing it, and nothing can be done about that.
        let is_large = stats.sums.seconds > stats.sums.count * rates::LAUNCH;
        let subject = format!("copying {} to {to}, {},", copies.names(), copies.amount());
        match no_overlap {
            Some(why) if is_large || matches!(why, NoOverlap::Flag(_)) => {
                let what = format!("{subject} runs under no kernel: {}", why.reason());
                self.add(*span, stats.sums.seconds, what, fix_for_copy(*why));
            }
            None if is_large && stats.sums.seconds > self.kernel_seconds(copies) => {
                let fix = match to {
                    DeviceId::Cuda(_) if copies.times > 1.0 => {
                        "if the data fits on the GPU, put it there once with `@cuda let`; or send a smaller dtype"
                    }
                    DeviceId::Cuda(_) => SEND_LESS,
                    DeviceId::Cpu => FETCH_LESS,
                };
                self.add(*span, stats.sums.seconds, format!("{subject} takes longer than all the kernels"), fix);
            }
            _ => {}
        }
    }

    fn kernels(&self) -> impl Iterator<Item = (DeviceId, &Site<'_>)> {
        let is_launch = |site: &Site| matches!(site.instruction.op, Op::Schedule(Schedule::Launch(_)));
        let launches = self.prediction.sites.reached().filter(move |(_, site)| is_launch(site));
        launches.map(|(_, site)| (self.prediction.function.values.device(site.instruction.results[0]), site))
    }

    /// The total time of the kernels on the GPU at either end of a copy.
    fn kernel_seconds(&self, Copies { from, to, .. }: &Copies) -> f64 {
        let gpu = *if *to == DeviceId::Cpu { from } else { to };
        self.kernels().filter(|(device, _)| *device == gpu).map(|(_, site)| site.stats.sums.seconds).sum()
    }

    fn slow_lines(&mut self) {
        let mut lines = BTreeMap::<_, (Span, Sums)>::new();
        let is_reported =
            |site: &Site| site.stats.from_download.is_some_and(|download| self.reported.contains(&download));
        for (device, site) in self.kernels().filter(|(_, site)| !is_reported(site)) {
            let line = (device, site.span().file, self.sources.line(site.span()));
            let (_, sums) = lines.entry(line).or_insert((site.span(), Sums::default()));
            *sums = sums.plus(1.0, site.stats.sums);
        }
        for ((device, ..), (span, Sums { seconds, count, .. })) in lines {
            let (what, fix) = match device {
                _ if self.share(seconds) < MIN_SHARE_OF_KERNELS => continue,
                DeviceId::Cpu if self.prediction.uses_gpu => {
                    ("this line's work runs on the CPU", "write `@cuda` to run it on the GPU")
                }
                DeviceId::Cuda(_) if seconds < 1.5 * count * rates::LAUNCH && count > 1.0 => (
                    "this line's kernels take less time than launching them",
                    "give each more work, as with a larger batch",
                ),
                DeviceId::Cuda(_) if seconds < 1.5 * count * rates::LAUNCH => continue,
                _ => (
                    "much of the work is in this line's kernels",
                    "use a smaller dtype or size; `tl run --profile` measures it",
                ),
            };
            self.add(span, seconds, what.to_owned(), fix);
        }
    }
}

fn fix_for_wait(cause: &str) -> &'static str {
    match cause {
        "print" => "print less often: add the values up in a tensor, and print that after the loop",
        "save" => "save less often, or after the loop",
        "item" => "keep the value as a tensor, without `item`, `int` or `float`, and read it after the loop",
        "condition" => "choose with `where`, which stays on the GPU, or test only every so many iterations",
        _ => "run that work on the GPU too, or once after the loop; `where` keeps a size that `x[mask]` does not",
    }
}

fn fix_for_copy(why: NoOverlap) -> String {
    match why {
        NoOverlap::Flag(flag) => format!("run without `{flag}`"),
        NoOverlap::NoPrefetch(NoPrefetch::SourceChanges) => "make the data before the loop, or on the GPU".into(),
        NoOverlap::NoPrefetch(NoPrefetch::UnknownChoice) => "put the data on the GPU, and choose from it there".into(),
        NoOverlap::NoPrefetch(NoPrefetch::SharedWork) => "do the CPU's share of the work on the GPU too".into(),
        NoOverlap::NoChunks(NoChunks::NotRowWise | NoChunks::NeededAgain) => {
            "work through it with `for part in batches(...)`, whose copies overlap; or send a smaller dtype".into()
        }
        NoOverlap::AfterWait(line) => format!("move line {line} after the work that needs this copy"),
        NoOverlap::FirstOfAll => SEND_LESS.into(),
        NoOverlap::NeededAtOnce => FETCH_LESS.into(),
    }
}
