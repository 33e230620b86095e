//! The kernels that are a product with an epilogue.

mod attention;
mod contraction;
mod gemm;

pub use attention::AttentionForm;
pub use contraction::ContractionForm;
pub use gemm::{Gemm, Gemms, Matrices, Piece};

use super::body::value_type;
use crate::ScalarType;

/// Enough to fill the largest GPUs. It does not depend on the GPU, so that neither do the results.
const ENOUGH_WARPS: u64 = 2_048;

/// What the products' templates share, and then `file`. They sum in `ty`.
fn templates(ty: ScalarType, file: &str) -> String {
    // A task has at least a warp, and is cut only if two parts of each do not exceed enough.
    let constants = format!("constexpr int MAX_SPLIT_TASKS = {};", ENOUGH_WARPS / 2);
    format!("typedef {} Value;\n{constants}\n\n{}\n{file}", value_type(ty), include_str!("parts.cuh"))
}
