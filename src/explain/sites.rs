//! The steps of a plan in one list, each with its instruction and with what the dry run found out about it.

use std::ops::Index;

use tl_runtime::dry_run::{Certainty, Stats};

use super::charges::{Charge, charges};
use super::readable::count;
use crate::ir::{Block, Control, Function, Instruction, Op};
use crate::source::{Sources, Span};

/// By origin, so an instruction comes just before those in its blocks.
pub struct Sites<'a>(Vec<Site<'a>>);

pub struct Site<'a> {
    pub instruction: &'a Instruction,
    pub charge: Charge,
    /// The innermost loop around it.
    pub around: Option<usize>,
    pub stats: Stats,
}

impl Site<'_> {
    pub fn span(&self) -> Span {
        self.charge.place
    }
}

impl<'a> Sites<'a> {
    pub fn new(function: &'a Function, stats: &[Stats]) -> Self {
        let mut sites = Self(Vec::new());
        sites.add(&function.body, None, &mut charges(function).into_iter().zip(stats.iter().copied()));
        sites
    }

    fn add(&mut self, block: &'a Block, around: Option<usize>, findings: &mut impl Iterator<Item = (Charge, Stats)>) {
        for instruction in block.body() {
            let (at, (charge, stats)) = (self.0.len(), findings.next().expect("each instruction is a step"));
            self.0.push(Site { instruction, charge, around, stats });
            let repeats = instruction.op.is_loop() || instruction.op == Op::Control(Control::Timed);
            instruction
                .blocks
                .iter()
                .for_each(|inner| self.add(inner, if repeats { Some(at) } else { around }, findings));
        }
    }

    /// The kernels, copies, waits and loops that are expected to run.
    pub fn reached(&self) -> impl Iterator<Item = (usize, &Site<'a>)> {
        self.0.iter().enumerate().filter(|(_, site)| site.stats.sums.count > 0.0)
    }

    /// The innermost loop around a site whose iterations only the run can count.
    pub fn open_loop_around(&self, at: usize) -> Option<usize> {
        std::iter::successors(self[at].around, |&around| self[around].around).find(|&around| self[around].stats.is_open)
    }

    /// As in `at most 20 times`, for something at `at` that happens so many `times`.
    pub fn how_often(&self, at: usize, times: f64, certainty: Certainty, sources: &Sources) -> String {
        match (certainty, self.open_loop_around(at)) {
            (Certainty::Exact, _) => number_of_times(times),
            (Certainty::Open, Some(around)) => {
                let which = match times / self[around].stats.sums.count {
                    each @ 1.5.. => format!("{} on every iteration", number_of_times(each)),
                    _ if self.is_on_every_iteration(around, times) => "on every iteration".to_owned(),
                    _ => "on some iterations".to_owned(),
                };
                format!("{which} of the loop on line {}", sources.line(self[around].instruction.span))
            }
            (Certainty::About | Certainty::Open, _) => format!("about {}", number_of_times(times)),
            (Certainty::AtMost, _) => format!("at most {}", number_of_times(times)),
        }
    }

    pub fn is_on_every_iteration(&self, looping: usize, times: f64) -> bool {
        times >= 0.9 * self[looping].stats.sums.count
    }

    pub fn has_unknown_size(&self) -> bool {
        self.0.iter().any(|site| site.stats.has_unknown_size)
    }
}

fn number_of_times(times: f64) -> String {
    match times.round() as u64 {
        0 | 1 => "once".to_owned(),
        2 => "twice".to_owned(),
        many => format!("{} times", count(many)),
    }
}

impl<'a> Index<usize> for Sites<'a> {
    type Output = Site<'a>;

    fn index(&self, at: usize) -> &Site<'a> {
        &self.0[at]
    }
}
