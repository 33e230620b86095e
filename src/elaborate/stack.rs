//! Room on the stack for the compiler, whichever thread calls it.

/// What the parser, a pass or a walk over a value needs at the deepest nesting that the limits allow. Unoptimised code
/// has larger frames.
const MIN_FREE_BYTES: usize = if cfg!(debug_assertions) { 48 << 20 } else { 16 << 20 };

/// Does `work` with that much stack free, on a new segment if need be. Only the pages that it touches take memory.
///
/// Each entry to the compiler goes through here, and so does each level of the evaluator's recursion.
pub fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(MIN_FREE_BYTES, 3 * MIN_FREE_BYTES, work)
}
