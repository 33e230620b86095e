//! The passes that turn elaborated IR into a plan, in order.
//!
//! Each in the pipeline has a module here and golden files in `tests/golden/`, under the same name.

mod chunk;
mod copies;
mod dce;
mod driver;
mod fission;
mod fuse;
mod hoist;
mod lower;
mod memory;
mod nan_checks;
mod offsets;
mod parts;
mod picks;
mod place;
mod prefetch;
mod replacements;
mod residency;
mod scatters;
mod selects;
mod siblings;
mod simplify;
mod sink;
mod split;
mod stacks;
mod stream;
mod survey;
mod transfers;

use tl_runtime::Transfers;
use tl_runtime::device::DeviceId;

pub use self::driver::{ELABORATE, Scheduled, run_until, schedule};
pub use self::lower::Lowered;
pub use self::nan_checks::add_nan_checks;
use crate::ir::{Function, Stage};

pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Function, &Settings),
    /// What the verifier may demand afterwards.
    pub produces: Stage,
}

#[derive(Clone)]
pub struct Settings {
    pub default_device: DeviceId,
    /// Whether copies are to overlap with kernels.
    pub overlaps: bool,
    /// The budget of each GPU, if one is given.
    pub gpu_memory: Option<usize>,
    /// The memory that is free on the smallest real GPU, if that is known.
    pub free_gpu_memory: Option<usize>,
    /// Whether to optimize. If not, each operation gets a kernel of its own. The random tests use that as their
    /// reference.
    pub optimizes: bool,
}

impl Settings {
    pub fn new(default_device: DeviceId, transfers: Transfers) -> Self {
        let Transfers { overlaps, gpu_memory, .. } = transfers;
        Self { default_device, overlaps, gpu_memory, free_gpu_memory: None, optimizes: true }
    }

    /// The bytes that a GPU's tensors may take, which is `i64::MAX` if no limit is known.
    fn budget(&self) -> i64 {
        let limit = self.gpu_memory.into_iter().chain(self.free_gpu_memory).min();
        limit.and_then(|bytes| bytes.try_into().ok()).unwrap_or(i64::MAX)
    }
}

/// The name of the pass after which every tensor has a device.
pub const PLACE: &str = place::PASS.name;

pub const PIPELINE: &[Pass] = &[
    place::PASS,
    // These decide which parts of the CPU's tensors the GPUs read, and so what the next pass copies.
    picks::PASS,
    stacks::ITEMS,
    stream::PASS,
    sink::PASS,
    // Copies are pure at first, so that `simplify` and `hoist` share and hoist them like any other work.
    copies::PASS,
    selects::PASS,
    simplify::PASS,
    hoist::PASS,
    // After LICM, which leaves only the products that change.
    fission::PASS,
    // After CSE, which shows what else reads the work that these cut up.
    split::PASS,
    scatters::PASS,
    // After copies are in, so that no kernel spans two devices.
    fuse::PASS,
    // These come after fusion, which decides what exists in memory, and when.
    parts::PASS,
    // Before prefetching: an item that stays on the GPU needs no upload at all.
    stacks::PASS,
    prefetch::PASS,
    // After prefetching: an upload that is a whole iteration ahead overlaps already.
    chunk::PASS,
    // After the passes that look at a kernel's offsets, or make kernels.
    offsets::PASS,
    siblings::PASS,
    residency::PASS,
    transfers::PASS,
    // This comes last, since the other passes move the uses of tensors.
    memory::PASS,
];

/// The minimal pipeline that makes a plan: a kernel for each operation, and nothing shared, moved or written in place.
const UNOPTIMIZED: &[Pass] = &[place::PASS, copies::PASS, fuse::UNFUSED, transfers::PASS];
