//! The copies as the user sees them: those of one line that go the same way, for the same reasons, are reported
//! together.

use std::collections::HashMap;

use indexmap::IndexMap;
use tl_runtime::device::DeviceId;
use tl_runtime::dry_run::{Certainty, Stats};
use tl_runtime::plan::PIECE_BYTES;
use tl_runtime::{Pinning, readable_bytes};

use super::readable::{pattern, shortened};
use super::{Account, NAME_WIDTH};
use crate::ir::{Instruction, NoChunks, NoPrefetch, Remark, Value};
use crate::source::Span;

const MAX_NAMES: usize = 3;

/// The name of each copied tensor, keyed by the copy's result.
pub type Names<'a> = HashMap<Value, &'a str>;

pub struct Copies {
    pub sites: Vec<usize>,
    pub span: Span,
    names: Vec<String>,
    /// What tells them from other copies on their line.
    qualifier: String,
    pub from: DeviceId,
    pub to: DeviceId,
    /// Here `max_bytes` is the sum over all the tensors.
    pub stats: Stats,
    /// How many times each tensor is copied.
    pub times: f64,
    pub how_often: String,
    chunks: Option<u64>,
    pinning: &'static str,
    pub no_overlap: Option<NoOverlap>,
}

/// Why a copy overlaps with no kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum NoOverlap {
    /// This flag forbids it.
    Flag(&'static str),
    NoPrefetch(NoPrefetch),
    NoChunks(NoChunks),
    /// The host has just waited, on this line.
    AfterWait(usize),
    FirstOfAll,
    NeededAtOnce,
}

pub fn gather(account: &Account) -> Vec<Copies> {
    let mut alike = IndexMap::<_, Copies>::new();
    for copy in of_each_name(account) {
        let Copies {
            span, from, to, chunks, pinning, no_overlap, stats: Stats { is_streamed, from_download, .. }, ..
        } = copy;
        let route =
            (from, to, chunks, pinning, no_overlap, is_streamed, from_download.is_some(), copy.qualifier.clone());
        match alike.entry((span.file, account.sources.line(span), copy.how_often.clone(), route)) {
            indexmap::map::Entry::Vacant(first) => drop(first.insert(copy)),
            indexmap::map::Entry::Occupied(others) => others.into_mut().absorb(copy),
        }
    }
    alike.into_values().collect()
}

pub fn name_of(copy: &Instruction, names: &Names) -> String {
    shortened(names[&copy.results[0]], NAME_WIDTH)
}

/// Many sites may copy tensors of one name on one line: one for each call or layer, and one that prefetches.
fn of_each_name(account @ Account { model, sites, names, sources, .. }: &Account) -> Vec<Copies> {
    let (function, mut tensors) = (model.function, IndexMap::<_, Vec<usize>>::new());
    for (at, site) in sites.reached().filter(|(_, site)| site.instruction.op.is_async_copy()) {
        let Instruction { operands, results, .. } = site.instruction;
        let route = [operands[0], results[0]].map(|tensor| function.values.device(tensor));
        let line = (site.span().file, sources.line(site.span()), site.charge.qualifier(sources));
        let kind = (sites.open_loop_around(at), function.values[results[0]].remark.chunks);
        tensors.entry((line, kind, pattern(names[&results[0]]), route)).or_default().push(at);
    }
    let copies =
        |(((.., qualifier), _, pattern, [from, to]), members): (((_, _, _), _, String, [DeviceId; 2]), Vec<usize>)| {
            let name = |&at: &usize| names[&sites[at].instruction.results[0]];
            let name = shortened(
                if members.iter().all(|at| name(at) == name(&members[0])) { name(&members[0]) } else { &pattern },
                NAME_WIDTH,
            );
            let mut stats = Stats::default();
            members.iter().for_each(|&at| stats.merge(&sites[at].stats));
            let last = members[members.len() - 1];
            let remark = function.values[sites[last].instruction.results[0]].remark;
            let times = stats.sums.count / remark.chunks.unwrap_or(1) as f64;
            // The loop over chunks is not the user's.
            let place = sites[last].around.filter(|_| remark.chunks.is_some()).unwrap_or(last);
            if remark.chunks.is_some() {
                stats.max_bytes = (stats.sums.bytes / times).round() as usize;
            }
            let pinning = match (from, to) {
                (DeviceId::Cuda(_), DeviceId::Cuda(_)) => "peer to peer if they can",
                _ if model.machine.transfers.pinning == Pinning::None => "not pinned",
                _ if stats.is_direct => "from pinned memory",
                _ => "pinned staging",
            };
            Copies {
                span: sites[last].span(),
                how_often: sites.how_often(place, times, stats.certainty, sources),
                no_overlap: no_overlap(&stats, remark, to, account),
                chunks: remark.chunks,
                names: vec![name],
                qualifier,
                sites: members,
                from,
                to,
                stats,
                times,
                pinning,
            }
        };
    tensors.into_iter().map(copies).collect()
}

fn no_overlap(stats: &Stats, remark: Remark, to: DeviceId, account: &Account) -> Option<NoOverlap> {
    let transfers = account.model.machine.transfers;
    Some(match (remark, stats.wait) {
        _ if 2.0 * stats.sums.overlapped >= stats.sums.count => return None,
        _ if !transfers.overlaps => NoOverlap::Flag("--overlap off"),
        _ if transfers.pinning == Pinning::None => NoOverlap::Flag("--pin none"),
        _ if to == DeviceId::Cpu => NoOverlap::NeededAtOnce,
        (Remark { no_prefetch: Some(why), .. }, _) => NoOverlap::NoPrefetch(why),
        (Remark { no_chunks: Some(why), .. }, _) => NoOverlap::NoChunks(why),
        (_, Some(wait)) => NoOverlap::AfterWait(account.sources.line(account.sites[wait.0].span())),
        _ => NoOverlap::FirstOfAll,
    })
}

impl NoOverlap {
    pub fn reason(self) -> String {
        match self {
            Self::Flag(flag) => format!("`{flag}` forbids it"),
            Self::NoPrefetch(why) => why.to_string(),
            Self::NoChunks(why) => why.to_string(),
            Self::AfterWait(line) => format!("the host has just waited on line {line}"),
            Self::FirstOfAll => "no kernel comes before it".to_owned(),
            Self::NeededAtOnce => "the host needs it at once".to_owned(),
        }
    }
}

impl Copies {
    fn absorb(&mut self, other: Self) {
        let together = self.stats.max_bytes.saturating_add(other.stats.max_bytes);
        self.stats.merge(&other.stats);
        self.stats.max_bytes = together;
        self.names.extend(other.names);
        self.sites.extend(other.sites);
    }

    /// As in `` `x` and `y` ``.
    pub fn names(&self) -> String {
        let mut names: Vec<String> = self.names.iter().take(MAX_NAMES).map(|name| format!("`{name}`")).collect();
        if self.names.len() > MAX_NAMES {
            names[MAX_NAMES - 1] = format!("{} more", self.names.len() + 1 - MAX_NAMES);
        }
        match &names[..] {
            [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
            _ => names.concat(),
        }
    }

    /// As in `16.0 KiB 240 times (3.7 MiB in all)`.
    pub fn amount(&self) -> String {
        let Self { stats: Stats { max_bytes, sums, certainty, .. }, how_often, times, .. } = self;
        if self.stats.has_unknown_size {
            return format!("a size that depends on data, {how_often}");
        }
        let bound = if sums.bytes < 0.999 * *max_bytes as f64 * times { "up to " } else { "" };
        let each = format!("{bound}{} {how_often}", readable_bytes(*max_bytes));
        match *times >= 1.5 && *certainty != Certainty::Open {
            true => format!("{each} ({} in all)", readable_bytes(sums.bytes as usize)),
            false => each,
        }
    }

    pub fn description(&self) -> String {
        let Self { from, to, pinning, qualifier, .. } = self;
        let cut = match self.chunks {
            Some(chunks) => format!(" in {chunks} chunks"),
            None if self.names.len() == 1 && self.stats.max_bytes > PIECE_BYTES => {
                format!(" in {} pieces", self.stats.max_bytes.div_ceil(PIECE_BYTES))
            }
            None => String::new(),
        };
        let streamed = if self.stats.is_streamed { ", streamed" } else { "" };
        let overlap =
            self.no_overlap.map_or("overlapped".to_owned(), |why| format!("not overlapped: {}", why.reason()));
        format!("{} {from} → {to}{qualifier}, {}{cut}{streamed}, {pinning}, {overlap}", self.names(), self.amount())
    }
}
