//! What happens on each line: its copies, kernels and waits, in the order in which they first run.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::copies::Copies;
use super::dry_run::Prediction;
use super::sites::Stats;
use crate::explain::readable::{line_ranges, operations};
use crate::ir::{Instruction, Op, Schedule};
use crate::source::{FileId, Sources};

/// The notes of each file and line.
pub type Notes = BTreeMap<(FileId, usize), Vec<Note>>;

pub struct Note {
    pub kind: Kind,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Copy,
    Kernel,
    Wait,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Kernel => "kernel",
            Self::Wait => "wait",
        }
    }
}

pub fn by_line(prediction @ Prediction { sites, .. }: &Prediction, copies: &[Copies], sources: &Sources) -> Notes {
    // Equal notes are merged, since a function that is called for twelve layers has its kernels twelve times.
    let mut alike = IndexMap::<_, (Vec<usize>, Stats)>::new();
    for (at, site) in sites.reached() {
        let Some((kind, text)) = describe(site.instruction, prediction, sources) else { continue };
        let key = (site.span().file, sources.line(site.span()), kind, text);
        let (members, stats) = alike.entry(key).or_default();
        members.push(at);
        stats.merge(&site.stats);
    }
    let others = alike.into_iter().map(|((.., kind, text), (members, Stats { sums, certainty, .. }))| {
        let least_certain = members.iter().copied().max_by_key(|&at| sites[at].stats.certainty).unwrap_or(members[0]);
        (
            members[0],
            Note { kind, text: format!("{text}, {}", sites.how_often(least_certain, sums.count, certainty, sources)) },
        )
    });
    let copies = copies.iter().map(|copies| (copies.sites[0], Note { kind: Kind::Copy, text: copies.description() }));
    let mut notes = Notes::new();
    for (at, note) in copies.chain(others).collect::<BTreeMap<_, _>>() {
        notes.entry((sites[at].span().file, sources.line(sites[at].span()))).or_default().push(note);
    }
    notes
}

/// Describes a kernel or a wait. Gives `None` for any other instruction.
pub fn describe(instruction: &Instruction, prediction: &Prediction, sources: &Sources) -> Option<(Kind, String)> {
    let Instruction { op, results, span, .. } = instruction;
    match op {
        Op::Schedule(Schedule::Sync(cause)) => Some((Kind::Wait, format!("for the GPU, {}", purpose(cause)))),
        Op::Schedule(Schedule::Launch(launch)) => {
            let fused = launch.spans.iter().filter(|fused| fused.file == span.file);
            let lines: BTreeSet<usize> = fused.map(|&fused| sources.line(fused)).collect();
            let fused = if lines.len() > 1 { format!(", fusing lines {}", line_ranges(&lines)) } else { String::new() };
            let (kernel, device) =
                (&prediction.function.kernels[launch.kernel], prediction.function.values.device(results[0]));
            Some((Kind::Kernel, format!("[{}] on {device}{fused}", operations(kernel))))
        }
        _ => None,
    }
}

/// The cause of a wait, as the end of a sentence.
pub fn purpose(cause: &str) -> String {
    match cause {
        "print" | "save" => format!("to {cause}"),
        "item" => "to read a number".to_owned(),
        "condition" => "to test a condition".to_owned(),
        "copy" => "to pass a result on".to_owned(),
        _ => "to go on with work on the CPU".to_owned(),
    }
}
