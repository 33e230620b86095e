//! What happens on each line: its copies, clones, kernels and waits, in the order in which they first run.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use tl_runtime::device::DeviceId;
use tl_runtime::dry_run::{Certainty, Stats};
use tl_runtime::readable_bytes;

use super::Account;
use super::copies::Copies;
use super::readable::{line_ranges, pattern, route, shortened};
use super::sites::Site;
use crate::ir::{Destination, Instruction, Op, Schedule};
use crate::source::FileId;

/// The notes of each file and line.
pub type Notes = BTreeMap<(FileId, usize), Vec<Note>>;

pub struct Note {
    pub kind: Kind,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Copy,
    Clone,
    Kernel,
    Wait,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Clone => "clone",
            Self::Kernel => "kernel",
            Self::Wait => "wait",
        }
    }
}

/// Sites with one line and one description.
pub struct Group {
    pub first: usize,
    /// The one whose count is least certain.
    vaguest: usize,
    pub stats: Stats,
    pub text: String,
}

pub fn by_line(account @ Account { sites, sources, .. }: &Account, copies: &[Copies]) -> Notes {
    let mut in_order = BTreeMap::new();
    in_order.extend(copies.iter().map(|copies| ((copies.sites[0], Kind::Copy), copies.description())));
    for group in clones(account) {
        in_order.insert((group.first, Kind::Clone), format!("{}: {}", group.clones(account), group.stats.clone_reason));
    }
    for Group { first, vaguest, stats, text } in groups(account, |site| describe(site, account)) {
        let how_often = sites.how_often(vaguest, stats.sums.count, stats.certainty, sources);
        in_order.insert((first, kind_of(sites[first].instruction)), format!("{text}, {how_often}"));
    }
    let mut notes = Notes::new();
    for ((at, kind), text) in in_order {
        notes.entry((sites[at].span().file, sources.line(sites[at].span()))).or_default().push(Note { kind, text });
    }
    notes
}

/// Equal notes are merged, since a function that is called for twelve layers has its kernels twelve times.
fn groups(Account { sites, sources, .. }: &Account, describe: impl Fn(&Site) -> Option<String>) -> Vec<Group> {
    let mut groups = IndexMap::new();
    for (at, site) in sites.reached() {
        let Some(text) = describe(site) else { continue };
        let key = (site.span().file, sources.line(site.span()), sites.open_loop_around(at), text.clone());
        let group = groups.entry(key).or_insert(Group { first: at, vaguest: at, stats: Stats::default(), text });
        if site.stats.certainty > group.stats.certainty {
            group.vaguest = at;
        }
        group.stats.merge(&site.stats);
    }
    groups.into_values().collect()
}

/// The launches that copy the tensor that they update, by its name.
pub fn clones(account: &Account) -> Vec<Group> {
    groups(account, |site @ Site { instruction: Instruction { op, operands, results, .. }, .. }| {
        let (Op::Schedule(Schedule::Launch(launch)), true) = (op, site.stats.clones.count > 0.0) else { return None };
        let name = launch.destinations.iter().zip(results).find_map(|(destination, &result)| {
            let Destination::Into(target) = *destination else { return None };
            [operands[target], result]
                .into_iter()
                .find_map(|tensor| account.model.function.values[tensor].name.as_ref())
        });
        let name =
            name.map_or("a tensor".to_owned(), |name| format!("`{}`", shortened(&pattern(name), super::NAME_WIDTH)));
        Some(name + &site.charge.qualifier(account.sources))
    })
}

impl Group {
    /// As in `` `x`, 4.0 MiB 10 times (40.0 MiB in all)``.
    pub fn clones(&self, Account { sites, sources, .. }: &Account) -> String {
        let Stats { clones, certainty, .. } = self.stats;
        let [each, all] = [clones.bytes / clones.count, clones.bytes].map(|bytes| readable_bytes(bytes as usize));
        let all =
            if clones.count > 1.0 && certainty != Certainty::Open { format!(" ({all} in all)") } else { String::new() };
        format!("{}, {each} {}{all}", self.text, sites.how_often(self.vaguest, clones.count, certainty, sources))
    }
}

pub fn kind_of(instruction: &Instruction) -> Kind {
    match instruction.op {
        Op::Schedule(Schedule::Launch(_)) => Kind::Kernel,
        _ if instruction.op.is_async_copy() => Kind::Copy,
        _ => Kind::Wait,
    }
}

/// Describes a kernel or a wait. Gives `None` for any other instruction.
pub fn describe(Site { instruction, charge, .. }: &Site, Account { model, sources, .. }: &Account) -> Option<String> {
    let qualifier = charge.qualifier(sources);
    match &instruction.op {
        Op::Schedule(Schedule::Sync(cause)) => Some(format!("for the GPU, {}{qualifier}", purpose(cause))),
        Op::Schedule(Schedule::Launch(launch)) => {
            let fused = launch.spans.iter().filter(|fused| fused.file == charge.place.file);
            let lines: BTreeSet<usize> = fused.map(|&fused| sources.line(fused)).collect();
            let fused = if lines.len() > 1 { format!(", fusing lines {}", line_ranges(&lines)) } else { String::new() };
            let (kernel, device) =
                (&model.function.kernels[launch.kernel], model.function.values.device(instruction.results[0]));
            let route = if device == DeviceId::Cpu { String::new() } else { route(kernel) };
            Some(format!("[{}] on {device}{route}{qualifier}{fused}", charge.operations(kernel)))
        }
        _ => None,
    }
}

/// The cause of a wait, as the end of a sentence.
pub fn purpose(cause: &str) -> String {
    match cause {
        "print" | "save" => format!("to {cause}"),
        "now" => "to read the clock".to_owned(),
        "item" => "to read a number".to_owned(),
        "condition" => "to test a condition".to_owned(),
        "copy" => "to pass a result on".to_owned(),
        _ => "to go on with work on the CPU".to_owned(),
    }
}
