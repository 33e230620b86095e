//! Operations on tensors. They broadcast, promote and check as PyTorch does, and emit the IR's primitives.

pub(super) mod batches;
pub(super) mod elementwise;
pub(super) mod gather_scatter;
mod indexing;
pub(super) mod make;
pub(super) mod numerics;
pub(super) mod order;
mod overrun;
pub(super) mod products;
mod promotion;
pub(super) mod random;
pub(super) mod reduce;
pub(super) mod views;

pub(super) use promotion::result_dtype;
