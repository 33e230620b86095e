//! The model of cost by which a product goes to a library or to tl's own tiles.
//!
//! Its figures are an H100's, in round numbers. Only their ratios matter, and none has been measured with tl.

use super::layout::{Layout, MULTIPROCESSORS};
use crate::DType;
use crate::cuda::Route;

/// The seconds that a GPU needs for the least of launches.
pub const LAUNCH: f64 = 3e-6;
const BYTES_A_SECOND: f64 = 2.5e12;
/// A library's multiply-adds in a second, on tensor cores and without them.
const HALF_RATE: f64 = 300e12;
const SCALAR_RATE: f64 = 25e12;

/// The shares of those rates that tl's own tiles are taken to reach. Others' kernels that use `mma` reach about 0.6 on
/// an H100.
const LARGE_TENSOR_TILES: f64 = 0.6;
const SMALL_TENSOR_TILES: f64 = 0.4;
const SCALAR_TILES: f64 = 0.4;
/// What is left of a share on tensor cores if an operand is gathered.
const GATHERED: f64 = 0.5;

pub fn memory_seconds(bytes: u64) -> f64 {
    bytes as f64 / BYTES_A_SECOND
}

/// One call of a library, which reads and writes this many bytes.
pub fn library_seconds(dtype: DType, sizes: [u64; 4], bytes: u64) -> f64 {
    let work: f64 = sizes.iter().map(|size| *size as f64).product();
    LAUNCH + memory_seconds(bytes).max(work / if dtype.is_half() { HALF_RATE } else { SCALAR_RATE })
}

/// tl's own tiles. Padding costs as much as work, the last wave of blocks as much as a full one, and the stores of
/// `output_bytes` overlap with neither.
pub fn own_seconds(layout: &Layout, sizes: [u64; 4], output_bytes: u64) -> f64 {
    let (split, area) = (layout.split(sizes), layout.task[0] * layout.task[1]);
    let rate = match layout.route() {
        Route::TensorCores => {
            let share = if area < 128 * 128 { SMALL_TENSOR_TILES } else { LARGE_TENSOR_TILES };
            HALF_RATE * share * if layout.gathers() { GATHERED } else { 1.0 }
        }
        _ => SCALAR_RATE * SCALAR_TILES,
    };
    let blocks =
        layout.tasks(sizes).saturating_mul(split.parts).div_ceil(MULTIPROCESSORS) as f64 * MULTIPROCESSORS as f64;
    let launches = if split.parts > 1 { 2.0 } else { 1.0 };
    launches * LAUNCH + blocks * area as f64 * split.span as f64 / rate + memory_seconds(output_bytes)
}
