//! A program's instructions in one list, each with statistics of what it is expected to do.

use std::ops::{Index, IndexMut, Range};

use super::rates;
use crate::explain::readable::count;
use crate::ir::{Block, Control, Instruction, Op};
use crate::source::{Sources, Span};

/// An instruction comes just before those in its blocks.
pub struct Sites<'a>(Vec<Site<'a>>);

pub struct Site<'a> {
    pub instruction: &'a Instruction,
    pub blocks: Vec<Range<usize>>,
    /// The innermost loop around it.
    pub around: Option<usize>,
    pub stats: Stats,
}

#[derive(Clone, Copy, Default)]
pub struct Stats {
    pub sums: Sums,
    pub certainty: Certainty,
    pub has_unknown_size: bool,
    /// For a copy, the largest number of bytes copied at once.
    pub max_bytes: usize,
    /// For a copy, whether it needs no staging.
    pub is_direct: bool,
    /// For an upload, whether there is no room to cache it until its next use.
    pub is_streamed: bool,
    /// For an upload, the wait that has left the GPU idle. For a download, the next wait.
    pub wait: Option<usize>,
    /// For an upload or a CPU kernel, the download that its data was made from.
    pub from_download: Option<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Sums {
    /// How many times the site runs. For a loop, the number of iterations.
    pub count: f64,
    pub bytes: f64,
    /// For a wait, how long the GPU stands idle after it.
    pub seconds: f64,
    /// How many of the copies can overlap with a kernel.
    pub overlapped: f64,
}

/// How far a count can be trusted.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    #[default]
    Exact,
    About,
    /// The count is an upper bound, since it depends on a condition on a tensor's elements.
    AtMost,
    /// Only the run can tell how many iterations a loop around it has.
    Open,
}

impl Sums {
    pub fn plus(self, factor: f64, other: Self) -> Self {
        Self {
            count: self.count + factor * other.count,
            bytes: self.bytes + factor * other.bytes,
            seconds: self.seconds + factor * other.seconds,
            overlapped: self.overlapped + factor * other.overlapped,
        }
    }
}

impl Stats {
    pub fn merge(&mut self, other: &Self) {
        *self = Self {
            sums: self.sums.plus(1.0, other.sums),
            certainty: self.certainty.max(other.certainty),
            has_unknown_size: self.has_unknown_size || other.has_unknown_size,
            max_bytes: self.max_bytes.max(other.max_bytes),
            is_direct: self.is_direct || other.is_direct,
            is_streamed: self.is_streamed || other.is_streamed,
            wait: other.wait.or(self.wait),
            from_download: other.from_download.or(self.from_download),
        };
    }
}

impl Site<'_> {
    pub fn span(&self) -> Span {
        self.instruction.span
    }
}

impl<'a> Sites<'a> {
    pub fn new(body: &'a Block) -> Self {
        let mut sites = Self(Vec::new());
        sites.add(body, None);
        sites
    }

    fn add(&mut self, block: &'a Block, around: Option<usize>) -> Range<usize> {
        let start = self.0.len();
        for instruction in &block.instructions {
            let at = self.0.len();
            self.0.push(Site { instruction, blocks: Vec::new(), around, stats: Stats::default() });
            let around = if instruction.op.is_loop() || instruction.op == Op::Control(Control::Timed) {
                Some(at)
            } else {
                around
            };
            self.0[at].blocks = instruction.blocks.iter().map(|inner| self.add(inner, around)).collect();
        }
        start..self.0.len()
    }

    pub fn all(&self) -> Range<usize> {
        0..self.0.len()
    }

    /// The first site that is neither `at` nor inside it.
    pub fn after(&self, at: usize) -> usize {
        self[at].blocks.last().map_or(at + 1, |block| block.end)
    }

    /// The kernels, copies, waits and loops that are expected to run.
    pub fn reached(&self) -> impl Iterator<Item = (usize, &Site<'a>)> {
        self.0.iter().enumerate().filter(|(_, site)| site.stats.sums.count > 0.0)
    }

    /// As in `at most 20 times`, for something at `at` that happens so many `times`.
    pub fn how_often(&self, at: usize, times: f64, certainty: Certainty, sources: &Sources) -> String {
        let number = match times.round() as u64 {
            0 | 1 => "once".to_owned(),
            2 => "twice".to_owned(),
            many => format!("{} times", count(many)),
        };
        match (certainty, self[at].around) {
            (Certainty::Exact, _) => number,
            (Certainty::Open, Some(around)) => {
                let iterations =
                    if self.is_on_every_iteration(around, times) { "every iteration" } else { "some iterations" };
                format!("on {iterations} of the loop on line {}", sources.line(self[around].span()))
            }
            (Certainty::About | Certainty::Open, _) => format!("about {number}"),
            (Certainty::AtMost, _) => format!("at most {number}"),
        }
    }

    pub fn is_on_every_iteration(&self, looping: usize, times: f64) -> bool {
        times >= 0.9 * self[looping].stats.sums.count
    }

    pub fn has_unknown_size(&self) -> bool {
        self.reached().any(|(_, site)| site.stats.has_unknown_size)
    }

    /// What the estimates had to guess or leave out.
    pub fn caveats(&self) -> Vec<String> {
        let has_open_loop = self.reached().any(|(_, site)| site.stats.certainty == Certainty::Open);
        let iterations = has_open_loop
            .then(|| format!("A loop that only the run can count is given {} iterations.", rates::ITERATIONS));
        let sizes = self.has_unknown_size().then(|| "Tensors whose size depends on data are left out.".to_owned());
        iterations.into_iter().chain(sizes).collect()
    }
}

impl<'a> Index<usize> for Sites<'a> {
    type Output = Site<'a>;

    fn index(&self, at: usize) -> &Site<'a> {
        &self.0[at]
    }
}

impl IndexMut<usize> for Sites<'_> {
    fn index_mut(&mut self, at: usize) -> &mut Self::Output {
        &mut self.0[at]
    }
}
