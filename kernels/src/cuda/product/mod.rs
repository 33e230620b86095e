//! The kernels that are a product with an epilogue.

mod attention;
mod contraction;
mod epilogue;

pub use attention::AttentionForm;
pub use contraction::{ContractionForm, Gemm, Gemms, Matrices, ParallelForm, Piece};

use super::body::value_type;
use crate::ScalarType;

/// Enough warps to fill the largest GPUs. It is a constant, so that results do not depend on the GPU.
const ENOUGH_WARPS: u64 = 2_048;
/// The halves in the 16 bytes that a lane copies for the tensor cores.
const CHUNK: u64 = 8;

const TENSOR_CORES: &str = include_str!("tensor_cores.cuh");

/// The C++ that all products share, followed by each of `files` once. The products sum in `ty`.
fn templates<'a>(ty: ScalarType, files: impl IntoIterator<Item = &'a str>) -> String {
    // A task has at least one warp, and is split only if two parts for every task stay within `ENOUGH_WARPS`.
    let head = format!("typedef {} Value;\nconstexpr int MAX_SPLIT_TASKS = {};\n", value_type(ty), ENOUGH_WARPS / 2);
    let mut parts = vec![&head[..], include_str!("parts.cuh"), include_str!("epilogue.cuh")];
    for file in files {
        parts.extend((!parts.contains(&file)).then_some(file));
    }
    parts.join("\n")
}
