//! The passes that turn elaborated IR into a plan, in order.
//!
//! Each has a module here and golden files in `tests/golden/`, under the same name.

mod chunk;
mod copies;
mod fuse;
mod hoist;
mod memory;
mod parts;
mod place;
mod prefetch;
mod residency;
mod simplify;
mod transfers;
mod unused;

use tl_runtime::device::DeviceId;

use crate::ir::{Program, Stage};

pub struct Pass {
    pub name: &'static str,
    pub run: fn(&mut Program, &Settings),
    /// What the verifier may demand afterwards.
    pub produces: Stage,
}

#[derive(Clone)]
pub struct Settings {
    pub default_device: DeviceId,
    /// Whether copies are to run under kernels.
    pub overlaps: bool,
    /// The budget of each GPU, if one is given.
    pub gpu_memory: Option<usize>,
}

pub const PIPELINE: &[Pass] = &[
    place::PASS,
    // Copies are pure at first, so that the next two passes share and hoist them like any other work.
    copies::PASS,
    simplify::PASS,
    hoist::PASS,
    // After copies are in, so that no kernel spans two devices.
    fuse::PASS,
    // These come after fusion, which decides what exists in memory, and when.
    parts::PASS,
    prefetch::PASS,
    // After prefetching: an upload that is a whole iteration ahead overlaps already.
    chunk::PASS,
    residency::PASS,
    transfers::PASS,
    // Last, since the others move uses about.
    memory::PASS,
];

/// The least that makes a plan: a kernel for each operation, and nothing shared, moved or written in place.
const UNOPTIMIZED: &[Pass] = &[place::PASS, copies::PASS, fuse::UNFUSED, transfers::PASS];

/// The passes to run. The variable is for the random tests in `tests/random/`, and is promised to nobody.
pub fn pipeline() -> &'static [Pass] {
    if std::env::var_os("TL_INTERNAL_UNOPTIMIZED").is_some() { UNOPTIMIZED } else { PIPELINE }
}
