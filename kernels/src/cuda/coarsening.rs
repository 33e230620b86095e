//! Thread coarsening: a thread takes several positions along the outermost axis, and loads what they share, such as a
//! bias or a mask, only once.
//!
//! It is a grid-stride loop. The grid covers the first positions, and each thread then steps by the size of the grid,
//! so accesses stay coalesced.

use super::code::{Code, emit};
use super::indexing::Group;
use super::packs::Packs;
use super::strategy::Split;
use crate::{Dim, NodeId, Scalar};

/// Coarsening never leaves fewer threads than this, which is about 24 warps for each multiprocessor of a large GPU.
const ENOUGH_THREADS: u64 = 96 << 10;
const MAX_FACTOR: u64 = 16;
const MAX_INVARIANT: usize = 8;

pub struct Coarsening {
    /// The coarsened axis and its extent. `None` if no load is invariant along it, so that there is nothing to gain.
    axis: Option<(usize, Dim)>,
    /// The loads that are hoisted out of the loop.
    pub invariant: Vec<NodeId>,
}

impl Coarsening {
    pub const NONE: Self = Self { axis: None, invariant: Vec::new() };

    /// Coarsens the first of `axes`, if some of `nodes` are loads that vary only along other axes.
    pub fn find(axes: &Group, packs: &Packs<'_>, nodes: impl Iterator<Item = NodeId>) -> Self {
        let Some(&(axis, extent)) = axes.0.first() else { return Self::NONE };
        let is_invariant = |node: &NodeId| {
            let strides = packs.load_of(*node).map_or(&[][..], |load| &load.at.strides);
            strides.iter().any(|stride| *stride != Dim::ZERO) && strides[axis] == Dim::ZERO
        };
        let invariant: Vec<_> = nodes.filter(is_invariant).take(MAX_INVARIANT).collect();
        Self { axis: (!invariant.is_empty()).then_some((axis, extent)), invariant }
    }

    /// Divides a run of `tasks` that would take `threads` without coarsening. In the result, `parts` is the grid stride
    /// along the axis, and `span` is the number of tasks that the grid covers. `find` is not called for a run too small
    /// to coarsen.
    pub fn split(numbers: &[Scalar], tasks: u64, threads: u64, find: impl FnOnce() -> Self) -> Split {
        let factor = (threads / ENOUGH_THREADS).min(MAX_FACTOR);
        let Some((_, extent)) = (factor > 1).then(find).and_then(|coarsening| coarsening.axis) else {
            return Split { parts: tasks, span: tasks, ..Split::NONE };
        };
        let extent = extent.resolve(numbers).unsigned_abs();
        let grid_stride = extent.div_ceil(factor);
        Split { parts: grid_stride, span: tasks / extent * grid_stride, ..Split::NONE }
    }

    /// Writes the grid-stride loop around `inside`. The thread's first positions and `grid_stride` must be in scope.
    pub fn write(&self, code: &mut Code, inside: impl FnOnce(&mut Code)) {
        let Some((axis, extent)) = self.axis else { return inside(code) };
        code.line("#pragma unroll 1");
        code.block(&format!("for (Unsigned outer = i{axis}; outer < {extent}; outer += grid_stride)"), |code| {
            emit!(code, "const Index i{axis} = outer;");
            inside(code);
        });
    }
}
