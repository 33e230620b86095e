//! Tells the user which `range` loops were unrolled at a high cost, and what forced each to be.

use super::Evaluator;
use super::flow::Evaluated;
use crate::library::{Cause, Demand, Error};
use crate::source::{Diagnostic, Span};

/// An unrolled loop is slow from this many steps of evaluation, or this many IR values. Either takes a second or two
/// to compile, and is several times what the 48 layers of a transformer take.
const MIN_SLOW_STEPS: i64 = 2_000_000;
const MIN_SLOW_VALUES: usize = 50_000;
/// More loops than this would bury the error itself.
const MAX_RANGES_SHOWN: usize = 3;

/// A `for` over a constant `range` that cannot be a run-time loop.
pub struct UnrolledRange {
    pub header: Span,
    pub iterations: i64,
    pub demand: Demand,
}

impl UnrolledRange {
    fn label(&self) -> String {
        format!("its {} iterations are compiled one by one", self.iterations)
    }
}

impl Evaluator<'_> {
    /// Runs `unroll`, and remembers the range if that was slow. A rollback does not forget it, as the time is spent.
    pub(super) fn metered_unroll(
        &mut self,
        range: UnrolledRange,
        unroll: impl FnOnce(&mut Self) -> Evaluated,
    ) -> Evaluated {
        let (steps, values) = (self.meter.steps(), self.cx.builder.values.len());
        let result = unroll(self);
        let is_slow =
            self.meter.steps() - steps >= MIN_SLOW_STEPS || self.cx.builder.values.len() >= values + MIN_SLOW_VALUES;
        let is_known = || self.slow_ranges.iter().any(|known| known.header == range.header);
        // A single iteration is compiled once either way, and users cannot change the library's loops.
        if is_slow && range.iterations > 1 && !self.frame.is_library && !is_known() {
            self.slow_ranges.push(range);
        }
        result
    }

    /// Ends an evaluation. Each slow range becomes a warning, or a note if the program has turned out too large.
    pub(super) fn report_slow_ranges<T>(&mut self, result: Result<T, Error>) -> Result<T, Error> {
        let mut ranges = std::mem::take(&mut self.slow_ranges);
        match result {
            Ok(_) => self.cx.warnings.extend(ranges.iter().map(warning)),
            Err(error) if error.cause == Cause::TooLarge && ranges.is_empty() => {
                return Err(error.help("`for` over a `range` or a tensor's rows, and `while`, are not unrolled"));
            }
            Err(error) if error.cause == Cause::TooLarge => {
                ranges.sort_by_key(|range| -range.iterations);
                return Err(ranges.iter().take(MAX_RANGES_SHOWN).fold(error, with_cause));
            }
            Err(_) => {}
        }
        result
    }
}

fn warning(range: &UnrolledRange) -> Diagnostic {
    let Demand { span, reason, fix } = &range.demand;
    Diagnostic::warning("this `range` is unrolled, which makes the program slow to compile")
        .at(range.header, range.label())
        .also(*span, format!("it is unrolled because {reason}"))
        .help(*fix)
}

fn with_cause(error: Error, range: &UnrolledRange) -> Error {
    let Demand { span, reason, fix } = &range.demand;
    error
        .also(range.header, format!("this `range` is unrolled: {}", range.label()))
        .also(*span, format!("it is unrolled because {reason}"))
        .help(*fix)
}
