//! Grows the stack on demand, so that the compiler can run on any thread.

/// The stack that the parser, a pass or a walk over a value needs at the maximum nesting depth. Unoptimised code has
/// larger frames.
const MIN_FREE_BYTES: usize = if cfg!(debug_assertions) { 48 << 20 } else { 16 << 20 };

/// Runs `work` with `MIN_FREE_BYTES` of stack free, on a new segment if needed. Untouched pages take no memory.
///
/// Each entry to the compiler goes through here, and so does each level of the evaluator's recursion.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(MIN_FREE_BYTES, 3 * MIN_FREE_BYTES, work)
}
