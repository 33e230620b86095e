//! Resource limits, which bound the evaluator's memory and make a program that unrolls without end fail soon.

use tl_runtime::check_interrupt;

use super::Evaluator;
use crate::library::{Cause, Error, Result, Usage, release_strings, usage};
use crate::source::Span;
use crate::stack::with_stack;

const MAX_EVALUATION_DEPTH: usize = 20_000;
const MAX_CALL_DEPTH: usize = 2000;
/// The maximum nesting of run-time branches and loops. It is limited because a pass may walk each block's contents.
const MAX_BLOCK_DEPTH: usize = 1000;
const MAX_LOOP_DEPTH: usize = 64;
/// About twice what a training step takes for a model of 20,000 tensors.
const MAX_STEPS: i64 = 60_000_000;
/// Copying this much of a list or string takes about as long as a step.
const BYTES_PER_STEP: i64 = 512;
const MAX_LIVE_BYTES: i64 = 3 << 29;

const RECURSION: &str = "every call is inlined, so recursion must end on constants";

/// The resources that the evaluator has used.
pub struct Meter {
    /// How many expressions and loops are under way.
    depth: usize,
    steps: i64,
    at_start: Usage,
}

impl Default for Meter {
    fn default() -> Self {
        Self { depth: 0, steps: 0, at_start: usage() }
    }
}

impl Meter {
    /// The steps of evaluation so far, with the copies that took as long as steps.
    pub fn steps(&self) -> i64 {
        self.steps + (usage().copied - self.at_start.copied) / BYTES_PER_STEP
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        release_strings();
    }
}

impl Evaluator<'_> {
    /// Does `work` one level of nesting deeper.
    pub(super) fn deeper<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.meter.depth += 1;
        let result = with_stack(|| work(self));
        self.meter.depth -= 1;
        result
    }

    /// Counts one step of evaluation.
    pub(super) fn step(&mut self, span: Span) -> Result<()> {
        self.meter.steps += 1;
        let Meter { depth, at_start, .. } = &self.meter;
        let error = if *depth > MAX_EVALUATION_DEPTH {
            self.too_deep("expressions and calls", MAX_EVALUATION_DEPTH, span)
        } else if self.cx.builder.depth() > MAX_BLOCK_DEPTH {
            self.too_deep("branches and loops on run-time values", MAX_BLOCK_DEPTH, span)
        } else if self.loop_memo.depth > MAX_LOOP_DEPTH {
            self.too_deep("loops", MAX_LOOP_DEPTH, span)
        } else if self.meter.steps() > MAX_STEPS {
            return Err(self.here(span).too_large(&format!("takes more than {MAX_STEPS} steps to compile")));
        } else if usage().live - at_start.live + self.cx.ir_bytes as i64 > MAX_LIVE_BYTES {
            return Err(self.here(span).too_large(&format!("takes more than {} MiB to compile", MAX_LIVE_BYTES >> 20)));
        } else if let Err(stop) = check_interrupt(&self.cx.environment.interrupt) {
            self.here(span).error(stop.message)
        } else {
            return self.cx.check_value_count();
        };
        Err(error.because(Cause::Limit))
    }

    fn too_deep(&mut self, what: &str, limit: usize, span: Span) -> Error {
        let error = self.here(span).error(format!("{what} nest more than {limit} deep here"));
        let is_recursive = self.frame.calls > MAX_LOOP_DEPTH / 2;
        if is_recursive { error.note(RECURSION) } else { error }.help("write one loop in place of the nesting")
    }

    /// Fails if there is no room for another call from the current site.
    pub(super) fn check_calls(&self) -> Result<()> {
        if self.frame.calls < MAX_CALL_DEPTH {
            return Ok(());
        }
        let error = self.cx.error(format!("the recursion does not end: calls nest more than {MAX_CALL_DEPTH} deep"));
        Err(error.note(RECURSION).help("write a `for` or `while` loop").because(Cause::Limit))
    }
}

#[cfg(test)]
mod tests {
    use tl_runtime::device::DeviceId;

    use super::*;
    use crate::ir::MAX_VALUES;
    use crate::library::{CommandLine, Context};
    use crate::source::Sources;

    /// The steps and the values that a training step of a mixture of experts takes.
    fn costs(layers: i64, experts: i64) -> [i64; 2] {
        let mut sources = Sources::default();
        let file = sources.add("main.tl", include_str!("../../tests/suite/limits/mixture_of_experts.tl"));
        let arguments = [("layers", layers), ("experts", experts)].map(|(name, n)| (name.to_owned(), n.to_string()));
        let command_line = CommandLine::new(arguments.into());
        let cx = Context::new(Span::new(file, 0..0), DeviceId::Cpu, command_line, Default::default());
        let mut evaluator = Evaluator::new(&mut sources, cx);
        assert!(with_stack(|| evaluator.run_file(file)).is_ok());
        [evaluator.meter.steps(), evaluator.cx.builder.values.len() as i64]
    }

    #[test]
    fn a_mixture_of_128_experts_in_48_layers_is_within_the_limits() {
        let [small, medium, large, deep] = [(1, 4), (1, 8), (1, 16), (4, 16)].map(|(l, e)| costs(l, e));
        for (at, limit) in [MAX_STEPS, MAX_VALUES as i64].into_iter().enumerate() {
            let (per_expert, later) = ((medium[at] - small[at]) / 4, (large[at] - medium[at]) / 8);
            assert!(later <= per_expert * 101 / 100 && deep[at] <= 4 * large[at], "the cost is not linear");
            let full = 48 * (large[at] + (128 - 16) * per_expert);
            assert!(full < limit * 9 / 10, "{full} leaves no margin below {limit}");
        }
    }
}
