//! The kernels that are a product with an epilogue.

mod attention;
mod contraction;
mod gemm;

pub use attention::AttentionForm;
pub use contraction::ContractionForm;
pub use gemm::{Gemm, Gemms, Matrices, Piece};

use super::body::value_type;
use crate::ScalarType;

/// Enough warps to fill the largest GPUs. It is a constant, so that results do not depend on the GPU.
const ENOUGH_WARPS: u64 = 2_048;

/// The C++ that all products share, followed by `file`. The products sum in `ty`.
fn templates(ty: ScalarType, file: &str) -> String {
    // A task has at least one warp, and is split only if two parts for every task stay within `ENOUGH_WARPS`.
    let constants = format!("constexpr int MAX_SPLIT_TASKS = {};", ENOUGH_WARPS / 2);
    format!("typedef {} Value;\n{constants}\n\n{}\n{file}", value_type(ty), include_str!("parts.cuh"))
}
