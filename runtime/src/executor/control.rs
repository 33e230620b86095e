//! Branches, loops and `timeit`.

use std::time::Instant;

use super::registers::{Content, Contents};
use super::{Executor, RunError};
use crate::plan::{Block, Step};
use crate::value::{HostError, HostValue};

/// Resolving a loop takes about as long as it saves in this many iterations.
const MIN_BATCHED: i64 = 4;

/// The first iterations replace the carried tensors that have other holders. If a loop still cannot be resolved after
/// those, later attempts come ever more seldom.
fn is_time_to_resolve(iterations_done: i64) -> bool {
    iterations_done.count_ones() == 1
}

impl Executor<'_> {
    pub(super) fn branch(&mut self, then: &Block, otherwise: &Block, step: &Step) -> Result<(), RunError> {
        let chosen = if self.registers.is_true(step.operands[0]) { then } else { otherwise };
        self.steps(&chosen.steps)?;
        let mut results = Contents::new();
        self.registers.pass_on(&chosen.yielded, &chosen.moved, &mut results);
        self.registers.set_all(&step.results, &mut results);
        Ok(())
    }

    pub(super) fn for_loop(&mut self, body: &Block, step: &Step) -> Result<(), RunError> {
        let mut carried = Contents::new();
        self.registers.pass_on(&step.operands[1..], &step.moved, &mut carried);
        let iterations = self.registers.int(step.operands[0]);
        for iteration in 0..iterations {
            self.registers.set(body.parameters[0], Content::Host(HostValue::Int(iteration)));
            if !self.iteration(body, &mut carried)? {
                break;
            }
            let rest = iteration + 1..iterations;
            if is_time_to_resolve(rest.start)
                && rest.end - rest.start >= MIN_BATCHED
                && self.run_in_batches(body, &mut carried, rest)?
            {
                break;
            }
        }
        self.registers.set_all(&step.results, &mut carried);
        Ok(())
    }

    pub(super) fn while_loop(&mut self, body: &Block, step: &Step) -> Result<(), RunError> {
        let mut carried = Contents::new();
        self.registers.pass_on(&step.operands[1..], &step.moved, &mut carried);
        let (mut goes_on, mut done) = (self.registers.is_true(step.operands[0]), 0);
        while goes_on
            && !(done >= MIN_BATCHED
                && is_time_to_resolve(done)
                && self.run_in_batches(body, &mut carried, done..i64::MAX)?)
        {
            (goes_on, done) = (self.iteration(body, &mut carried)?, done + 1);
        }
        self.registers.set_all(&step.results, &mut carried);
        Ok(())
    }

    /// Runs a loop's body on the carried values, and says whether the loop goes on.
    fn iteration(&mut self, body: &Block, carried: &mut Contents) -> Result<bool, RunError> {
        // Steps check for Ctrl-C too, but a body may have no steps.
        self.machine.check_interrupt()?;
        let parameters = &body.parameters[body.parameters.len() - carried.len()..];
        self.registers.set_all(parameters, carried);
        self.steps(&body.steps)?;
        self.registers.pass_on(&body.yielded[1..], &body.moved, carried);
        Ok(self.registers.is_true(body.yielded[0]))
    }

    pub(super) fn timed(&mut self, body: &Block, step: &Step) -> Result<(), RunError> {
        let repeat = self.registers.int(step.operands[0]);
        if repeat < 1 {
            return Err(HostError::new(format!("`timeit` needs `repeat` to be at least 1, but it is {repeat}")).into());
        }
        // Kernels that are still compiling would take cores from the host.
        self.machine.finish_preparing()?;
        self.finish()?;
        let mut once = || -> Result<f64, RunError> {
            self.machine.check_interrupt()?;
            let start = Instant::now();
            self.steps(&body.steps)?;
            self.finish()?;
            self.registers.empty(&body.moved);
            Ok(start.elapsed().as_secs_f64())
        };
        once()?;
        let mut seconds = (0..repeat).map(|_| once()).collect::<Result<Vec<_>, _>>()?;
        seconds.sort_by(f64::total_cmp);
        let median = seconds[(seconds.len() - 1) / 2].midpoint(seconds[seconds.len() / 2]);
        self.registers.set(step.results[0], Content::Host(HostValue::Float(median)));
        Ok(())
    }
}
