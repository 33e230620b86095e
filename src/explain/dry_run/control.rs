//! Branches and loops in a dry run. The later iterations of a long loop are extrapolated from those that were
//! simulated.

use super::{DryRun, Extent, Known};
use crate::explain::rates;
use crate::explain::sites::{Certainty, Sums};
use crate::ir::{Control, Instruction, Op, Value};

/// A loop is cut short after this many steps in that loop, or in the whole dry run.
const MAX_STEPS_PER_LOOP: u64 = 200_000;
const MAX_STEPS: u64 = 3_000_000;
/// This many iterations are enough to show a loop's steady state.
const ITERATIONS_SHOWN: u64 = 3;

/// The sums of a loop and of every site in it, and the time, after some number of iterations.
struct Snapshot {
    iterations: u64,
    sums: Vec<Sums>,
    time: f64,
}

impl DryRun<'_> {
    pub(super) fn branch(&mut self, at: usize) {
        let Instruction { operands, results, .. } = self.sites[at].instruction;
        let outcome = match self.holds(operands[0]) {
            Some(holds) => self.enter(at, usize::from(!holds)),
            None => {
                let outer = self.certainty;
                self.certainty = outer.max(Certainty::AtMost);
                let [then, otherwise] = [0, 1].map(|block| self.enter(at, block));
                self.certainty = outer;
                then.into_iter().zip(otherwise).map(|(a, b)| either(a, b)).collect()
            }
        };
        self.set_all(results, outcome);
    }

    pub(super) fn run_loop(&mut self, at: usize) {
        let instruction @ Instruction { op, operands, results, blocks, .. } = self.sites[at].instruction;
        let count = self.plain(operands[0]).and_then(|count| Some(count.as_int()?.max(0).cast_unsigned()));
        let (iterations, mut goes_on) = match op {
            Op::Control(Control::While) => (None, self.holds(operands[0])),
            Op::Control(Control::Timed) => (count.map(|repeat| repeat + 1), count.map(|_| true)),
            _ => (count, count.map(|_| true)),
        };
        let (outer, first_step) = (self.certainty, self.steps);
        let (mut carried, mut done, mut is_open) = (self.get_all(&operands[1..]), 0, false);
        let mut typical = self.snapshot(at, 0);
        while goes_on != Some(false) && iterations != Some(done) {
            is_open |= goes_on.is_none() && iterations.is_none();
            if self.has_seen_enough(done, first_step, is_open) {
                self.extrapolate(at, &typical, done, iterations);
                carried = carried.into_iter().map(|known| either(known, Known::Nothing)).collect();
                break;
            }
            if done == 1 {
                // The first iteration differs: it makes the uploads that later ones find in the cache.
                typical = self.snapshot(at, 1);
            }
            if done > 0 && (is_open || goes_on.is_none()) {
                self.certainty = self.certainty.max(if is_open { Certainty::Open } else { Certainty::AtMost });
            }
            self.stats(at).sums.count += 1.0;
            if *op == Op::Control(Control::For) {
                self.set_int(blocks[0].parameters[0], Some(done.cast_signed()));
            }
            if *op == Op::Control(Control::Timed) {
                self.enter(at, 0);
            } else {
                self.set_all(instruction.carried(), carried);
                carried = self.enter(at, 0).split_off(1);
                goes_on = self.holds(blocks[0].yielded()[0]);
            }
            done += 1;
        }
        if is_open || self.certainty > outer {
            carried = carried.into_iter().map(|known| either(known, Known::Nothing)).collect();
        }
        self.certainty = outer;
        self.set_all(results, carried);
    }

    fn has_seen_enough(&self, iterations: u64, first_step: u64, is_open: bool) -> bool {
        let is_full = self.timeline.picture.as_ref().is_some_and(|picture| picture.is_full());
        iterations >= 1 && (self.steps > MAX_STEPS || is_full)
            || iterations >= 2 && self.steps - first_step > MAX_STEPS_PER_LOOP
            || iterations >= ITERATIONS_SHOWN && (is_open || self.extent == Extent::FirstIterations)
    }

    fn snapshot(&self, at: usize, iterations: u64) -> Snapshot {
        let sums = (at..self.sites.after(at)).map(|site| self.sites[site].stats.sums).collect();
        Snapshot { iterations, sums, time: self.timeline.end() }
    }

    /// Adds the iterations after the first `done`, each like the mean of those since `typical`.
    fn extrapolate(&mut self, at: usize, typical: &Snapshot, done: u64, iterations: Option<u64>) {
        if self.extent == Extent::FirstIterations {
            return self.timeline.cut(at, iterations.map(|iterations| iterations - done));
        }
        let factor =
            iterations.unwrap_or(rates::ITERATIONS).saturating_sub(done) as f64 / (done - typical.iterations) as f64;
        self.timeline.delay(factor * (self.timeline.end() - typical.time));
        for (site, &before) in (at..).zip(&typical.sums) {
            let stats = &mut self.sites[site].stats;
            let since = stats.sums.plus(-1.0, before);
            if since.count > 0.0 {
                stats.sums = stats.sums.plus(factor, since);
                stats.certainty =
                    stats.certainty.max(if iterations.is_some() { Certainty::About } else { Certainty::Open });
            }
        }
    }

    /// Goes through one of the blocks at `at`, and gives what it yields.
    fn enter(&mut self, at: usize, block: usize) -> Vec<Known> {
        let (sites, yielded) =
            (self.sites[at].blocks[block].clone(), self.sites[at].instruction.blocks[block].yielded());
        if self.block(sites) { self.get_all(yielded) } else { vec![Known::Nothing; yielded.len()] }
    }

    fn get_all(&self, values: &[Value]) -> Vec<Known> {
        values.iter().map(|value| self.known[value.index()].clone()).collect()
    }

    fn set_all(&mut self, values: &[Value], known: Vec<Known>) {
        values.iter().zip(known).for_each(|(&value, known)| self.set(value, known));
    }
}

/// What is known of a value that may be either of these.
fn either(a: Known, b: Known) -> Known {
    match (a, b) {
        (a, b) if a == b => a,
        (downloaded @ Known::Downloaded(_), _) | (_, downloaded @ Known::Downloaded(_)) => downloaded,
        _ => Known::Nothing,
    }
}
