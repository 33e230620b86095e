//! Batches the iterations of a loop whose body is one in-place elementwise kernel, so that the device gets many of them
//! at a time.

use super::registers::{Content, Contents};
use super::{Executor, RunError};
use crate::plan::{Action, Argument, Block, Destination, Register};

/// The size of a batch is bounded, so that neither a GPU's queue nor the delay after Ctrl-C grows with the loop.
const MAX_ITERATIONS: i64 = 1 << 10;

impl Executor<'_> {
    /// If each iteration of a `for` makes the same launch on the same buffers, its position in the plan.
    pub(super) fn repeated_launch(&self, body: &Block, carried: &Contents) -> Option<usize> {
        let ([step], [iteration, parameters @ ..]) = (&body.steps[..], &body.parameters[..]) else { return None };
        let Action::Launch(position) = step.action else { return None };
        let site = &self.plan.launches[position];
        let is_steady = site.numbers.iter().all(|number| match number {
            Argument::Size(size) => size.0.iter().all(|(_, factors)| !factors.contains(iteration)),
            Argument::Number(register, _) => register != iteration,
        });
        let is_overwritten = |(parameter, next): (&Register, &Register)| {
            let output = step.results.iter().position(|result| result == next).map(|output| site.outputs[output].1);
            let Some(Destination::Over(operand) | Destination::Into(operand)) = output else { return false };
            let holders = step.operands.iter().filter(|operand| *operand == parameter).count();
            step.operands[operand] == *parameter && holders == 1 && step.moved.contains(parameter)
        };
        let is_in_place = parameters.len() == step.results.len()
            && parameters.iter().zip(&body.yielded[1..]).all(is_overwritten)
            && carried.iter().all(|content| matches!(content, Content::Buffer(buffer) if buffer.is_writable()));
        (is_steady && is_in_place && self.plan.kernels[site.kernel].is_repeatable()).then_some(position)
    }

    /// Makes this many iterations, each of which is the launch at `position`.
    pub(super) fn repeat(
        &mut self,
        body: &Block,
        position: usize,
        carried: &mut Contents,
        iterations: i64,
    ) -> Result<(), RunError> {
        let step = &body.steps[0];
        for done in (0..iterations).step_by(MAX_ITERATIONS as usize) {
            self.machine.check_interrupt()?;
            self.registers.set_all(&body.parameters[1..], carried);
            let times = MAX_ITERATIONS.min(iterations - done) as usize;
            self.launch(position, step, times).map_err(|error| error.or_at(step.origin))?;
            self.registers.pass_on(&body.yielded[1..], &body.moved, carried);
        }
        Ok(())
    }
}
