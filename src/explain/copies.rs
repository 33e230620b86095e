//! The copies as the user sees them: those of one line that go the same way, for the same reasons, are told together.

use std::collections::HashMap;

use indexmap::IndexMap;
use tl_runtime::device::DeviceId;
use tl_runtime::plan::PIECE_BYTES;
use tl_runtime::{Pinning, readable_bytes};

use super::dry_run::Prediction;
use super::sites::{Certainty, Tally};
use crate::explain::readable::shortened;
use crate::ir::{Instruction, NoChunks, NoPrefetch, Remark, Value};
use crate::source::{Sources, Span};

const MAX_NAMES: usize = 3;
const NAME_WIDTH: usize = 40;

/// By the result of each copy.
pub type Names<'a> = HashMap<Value, &'a str>;

pub struct Copies {
    pub sites: Vec<usize>,
    pub span: Span,
    names: Vec<String>,
    pub from: DeviceId,
    pub to: DeviceId,
    /// Its `most_bytes` are those of all the tensors together.
    pub tally: Tally,
    /// How often each tensor goes.
    pub times: f64,
    pub how_often: String,
    chunks: Option<u64>,
    pinning: &'static str,
    pub hindrance: Option<Hindrance>,
}

/// Why a copy runs under no kernel.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Hindrance {
    /// This flag forbids it.
    Flag(&'static str),
    NoPrefetch(NoPrefetch),
    NoChunks(NoChunks),
    /// The host has just waited, on this line.
    AfterWait(usize),
    FirstOfAll,
    NeededAtOnce,
}

pub fn gather(prediction: &Prediction, names: &Names, sources: &Sources) -> Vec<Copies> {
    let mut alike = IndexMap::<_, Copies>::new();
    for copy in of_each_tensor(prediction, names, sources) {
        let Copies { span, from, to, chunks, pinning, hindrance, tally: Tally { is_streamed, returns, .. }, .. } = copy;
        let route = (from, to, chunks, pinning, hindrance, is_streamed, returns.is_some());
        match alike.entry((span.file, sources.line(span), copy.how_often.clone(), route)) {
            indexmap::map::Entry::Vacant(first) => drop(first.insert(copy)),
            indexmap::map::Entry::Occupied(others) => others.into_mut().absorb(copy),
        }
    }
    alike.into_values().collect()
}

pub fn name_of(copy: &Instruction, names: &Names) -> String {
    shortened(names[&copy.results[0]], NAME_WIDTH)
}

/// Several sites may copy one tensor: one for a loop's first iteration, say, and one that sends ahead.
fn of_each_tensor(
    prediction @ Prediction { function, sites, .. }: &Prediction,
    names: &Names,
    sources: &Sources,
) -> Vec<Copies> {
    let mut tensors = IndexMap::<_, Vec<usize>>::new();
    for (at, site) in sites.reached().filter(|(_, site)| site.instruction.op.is_async_copy()) {
        let Instruction { operands, results, span, .. } = site.instruction;
        let route = [operands[0], results[0]].map(|tensor| function.values.device(tensor));
        let name = name_of(site.instruction, names);
        tensors.entry((span.file, sources.line(*span), site.around, name, route)).or_default().push(at);
    }
    let copies = |((.., name, [from, to]), members): ((_, _, _, String, [DeviceId; 2]), Vec<usize>)| {
        let mut tally = Tally::default();
        members.iter().for_each(|&at| tally.merge(&sites[at].tally));
        let last = members[members.len() - 1];
        let remark = function.values[sites[last].instruction.results[0]].remark;
        let times = tally.sums.count / remark.chunks.unwrap_or(1) as f64;
        // The loop over chunks is not the user's.
        let place = sites[last].around.filter(|_| remark.chunks.is_some()).unwrap_or(last);
        if remark.chunks.is_some() {
            tally.most_bytes = (tally.sums.bytes / times).round() as usize;
        }
        let pinning = match (from, to) {
            (DeviceId::Cuda(_), DeviceId::Cuda(_)) => "peer to peer if they can",
            _ if prediction.transfers.pinning == Pinning::None => "not pinned",
            _ if tally.is_direct => "from pinned memory",
            _ => "pinned staging",
        };
        Copies {
            span: sites[last].span(),
            how_often: sites.how_often(place, times, tally.certainty, sources),
            hindrance: hindrance(&tally, remark, to, prediction, sources),
            chunks: remark.chunks,
            names: vec![name],
            sites: members,
            from,
            to,
            tally,
            times,
            pinning,
        }
    };
    tensors.into_iter().map(copies).collect()
}

fn hindrance(
    tally: &Tally,
    remark: Remark,
    to: DeviceId,
    prediction: &Prediction,
    sources: &Sources,
) -> Option<Hindrance> {
    Some(match (remark, tally.wait) {
        _ if 2.0 * tally.sums.overlapped >= tally.sums.count => return None,
        _ if !prediction.transfers.overlaps => Hindrance::Flag("--overlap off"),
        _ if prediction.transfers.pinning == Pinning::None => Hindrance::Flag("--pin none"),
        _ if to == DeviceId::Cpu => Hindrance::NeededAtOnce,
        (Remark { no_prefetch: Some(why), .. }, _) => Hindrance::NoPrefetch(why),
        (Remark { no_chunks: Some(why), .. }, _) => Hindrance::NoChunks(why),
        (_, Some(wait)) => Hindrance::AfterWait(sources.line(prediction.sites[wait].span())),
        _ => Hindrance::FirstOfAll,
    })
}

impl Hindrance {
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
        let together = self.tally.most_bytes.saturating_add(other.tally.most_bytes);
        self.tally.merge(&other.tally);
        self.tally.most_bytes = together;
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
        let Self { tally: Tally { most_bytes, sums, certainty, .. }, how_often, times, .. } = self;
        if self.tally.has_unknown_size {
            return format!("a size that depends on data, {how_often}");
        }
        let bound = if sums.bytes < 0.999 * *most_bytes as f64 * times { "up to " } else { "" };
        let each = format!("{bound}{} {how_often}", readable_bytes(*most_bytes));
        match *times >= 1.5 && *certainty != Certainty::Open {
            true => format!("{each} ({} in all)", readable_bytes(sums.bytes as usize)),
            false => each,
        }
    }

    pub fn description(&self) -> String {
        let Self { from, to, pinning, .. } = self;
        let cut = match self.chunks {
            Some(chunks) => format!(" in {chunks} chunks"),
            None if self.names.len() == 1 && self.tally.most_bytes > PIECE_BYTES => {
                format!(" in {} pieces", self.tally.most_bytes.div_ceil(PIECE_BYTES))
            }
            None => String::new(),
        };
        let streamed = if self.tally.is_streamed { ", streamed" } else { "" };
        let overlap = self.hindrance.map_or("overlapped".to_owned(), |why| format!("not overlapped: {}", why.reason()));
        format!("{} {from} → {to}, {}{cut}{streamed}, {pinning}, {overlap}", self.names(), self.amount())
    }
}
