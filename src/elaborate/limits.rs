//! Resource limits, which bound the evaluator's memory and make a program that unrolls without end fail soon.

use tl_runtime::check_interrupt;

use super::{Evaluator, with_stack};
use crate::library::{Cause, Error, Result, Usage, release_strings, usage};
use crate::source::Span;

const MAX_EVALUATION_DEPTH: usize = 20_000;
const MAX_CALL_DEPTH: usize = 2000;
/// The maximum nesting of run-time branches and loops. It is limited because a pass may walk each block's contents.
const MAX_BLOCK_DEPTH: usize = 1000;
const MAX_LOOP_DEPTH: usize = 64;
const MAX_STEPS: i64 = 30_000_000;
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
        let (Meter { depth, steps, at_start }, now) = (&self.meter, usage());
        let error = if *depth > MAX_EVALUATION_DEPTH {
            self.too_deep("expressions and calls", MAX_EVALUATION_DEPTH, span)
        } else if self.cx.builder.depth() > MAX_BLOCK_DEPTH {
            self.too_deep("branches and loops on run-time values", MAX_BLOCK_DEPTH, span)
        } else if self.loop_memo.depth > MAX_LOOP_DEPTH {
            self.too_deep("loops", MAX_LOOP_DEPTH, span)
        } else if steps + (now.copied - at_start.copied) / BYTES_PER_STEP > MAX_STEPS {
            self.here(span).too_large(&format!("takes more than {MAX_STEPS} steps to compile"))
        } else if now.live - at_start.live + self.cx.ir_bytes as i64 > MAX_LIVE_BYTES {
            self.here(span).too_large(&format!("takes more than {} MiB to compile", MAX_LIVE_BYTES >> 20))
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
