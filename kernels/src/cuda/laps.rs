//! Laps: a thread takes several positions along the outermost axis, and keeps in registers what they have in common,
//! such as a bias or a mask.
//!
//! The grid covers the first lap. Each thread then steps by a whole lap, so neighbouring threads stay neighbours.

use super::code::{Code, emit};
use super::indexing::Group;
use super::packs::Packs;
use super::strategy::Split;
use crate::{Dim, NodeId, Scalar};

/// Laps never leave fewer threads than this: about 24 warps for each multiprocessor of a large GPU.
const ENOUGH_THREADS: u64 = 96 << 10;
const MAX_LAPS: u64 = 16;
const MAX_COMMON: usize = 8;

pub struct Laps {
    /// With its extent. There is none if nothing is common.
    axis: Option<(usize, Dim)>,
    /// The loads that are made once, before the laps.
    pub common: Vec<NodeId>,
}

impl Laps {
    pub const NONE: Self = Self { axis: None, common: Vec::new() };

    /// Laps along the first of `axes`, for those of `nodes` that vary only along others.
    pub fn find(axes: &Group, packs: &Packs<'_>, nodes: impl Iterator<Item = NodeId>) -> Self {
        let Some(&(axis, extent)) = axes.0.first() else { return Self::NONE };
        let is_common = |node: &NodeId| {
            let strides = packs.load_of(*node).map_or(&[][..], |load| &load.at.strides);
            strides.iter().any(|stride| *stride != Dim::ZERO) && strides[axis] == Dim::ZERO
        };
        let common: Vec<_> = nodes.filter(is_common).take(MAX_COMMON).collect();
        Self { axis: (!common.is_empty()).then_some((axis, extent)), common }
    }

    /// For a run of `tasks` that would take `threads` in one lap: the length of a lap, and the tasks in it. A small run
    /// is spared the time to `find` the laps.
    pub fn split(numbers: &[Scalar], tasks: u64, threads: u64, find: impl FnOnce() -> Self) -> Split {
        let laps = (threads / ENOUGH_THREADS).min(MAX_LAPS);
        let Some((_, extent)) = (laps > 1).then(find).and_then(|laps| laps.axis) else {
            return Split { parts: tasks, span: tasks, ..Split::NONE };
        };
        let extent = extent.resolve(numbers).unsigned_abs();
        let lap = extent.div_ceil(laps);
        Split { parts: lap, span: tasks / extent * lap, ..Split::NONE }
    }

    /// Writes `inside` for each lap, given the first lap's positions and its length `lap`.
    pub fn write(&self, code: &mut Code, inside: impl FnOnce(&mut Code)) {
        let Some((axis, extent)) = self.axis else { return inside(code) };
        code.line("#pragma unroll 1");
        code.block(&format!("for (Unsigned outer = i{axis}; outer < {extent}; outer += lap)"), |code| {
            emit!(code, "const Index i{axis} = outer;");
            inside(code);
        });
    }
}
