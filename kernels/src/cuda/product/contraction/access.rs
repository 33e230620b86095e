//! How a product's operand can be read: which way neighbouring lanes should go, and whether they can load packs.

use super::{ContractionForm, Side};
use crate::cuda::Bindings;
use crate::cuda::indexing::{Group, constant};
use crate::cuda::strategy::WARP;
use crate::{Dim, Scalar};

#[derive(Clone, Copy)]
pub struct Access {
    pub side: Side,
    /// Whether neighbours in memory are steps of one line, and not lines at one step.
    pub along_depth: bool,
    /// The elements in one load.
    pub points: u64,
}

impl Access {
    pub fn unpacked(self) -> Self {
        Self { points: 1, ..self }
    }

    /// The C++ type that describes it.
    pub fn text(self) -> String {
        format!("Access<{:?}, {}, {}>", self.side, self.along_depth, self.points)
    }
}

impl ContractionForm<'_> {
    /// The best way to read an operand: in packs of this many points, unless constants rule that out.
    pub(super) fn access(&self, side: Side, points: u64) -> Access {
        let packed = [true, false].map(|along_depth| Access { side, along_depth, points });
        packed.into_iter().find(|access| points > 1 && self.has_packs(*access, None) != Some(false)).unwrap_or_else(
            || Access {
                side,
                along_depth: self.density(side, &self.depth) > self.density(side, self.lines(side)),
                points: 1,
            },
        )
    }

    /// About how many of a warp's loads along these axes would fall into one sector.
    fn density(&self, side: Side, axes: &Group) -> f64 {
        let run = axes.0.last().map_or(1, |(_, extent)| constant(*extent).unwrap_or(WARP));
        let spacing = axes.spacing(&self.operand(side).at).filter(|spacing| *spacing > 0);
        spacing.map_or(0.0, |spacing| run.min(WARP) as f64 / spacing as f64)
    }

    pub(super) fn suits(&self, access: Access, bindings: &Bindings<'_>) -> bool {
        let bytes = access.points * self.kernel.inputs[self.operand(access.side).input].bytes() as u64;
        access.points == 1
            || bindings.inputs[self.operand(access.side).input].is_multiple_of(bytes)
                && self.has_packs(access, Some(bindings.numbers)) == Some(true)
    }

    /// Whether it suits every run with aligned buffers.
    pub(super) fn always_suits(&self, access: Access) -> bool {
        access.points == 1 || self.has_packs(access, None) == Some(true)
    }

    /// Whether the operand is made of whole packs, each at a multiple of its size. `None` if that depends on numbers
    /// that are not given.
    fn has_packs(&self, Access { side, along_depth, points }: Access, numbers: Option<&[Scalar]>) -> Option<bool> {
        let (at, points) = (&self.operand(side).at, points.cast_signed());
        let value =
            |dim: Dim| if let Dim::Const(value) = dim { Some(value) } else { numbers.map(|it| dim.resolve(it)) };
        let [dense, other] =
            if along_depth { [&self.depth, self.lines(side)] } else { [self.lines(side), &self.depth] };
        if dense.0.last().is_none_or(|(axis, _)| at.strides[*axis] != Dim::Const(1)) {
            return Some(false);
        }
        // The innermost axes must continue each other until they hold whole packs. The rest must keep the alignment.
        let (mut axes, mut run, mut is_certain) = (dense.0.iter().rev(), 1_i64, true);
        while run % points != 0 {
            let Some(&(axis, extent)) = axes.next() else { return Some(false) };
            let (stride, extent) = (value(at.strides[axis]), value(extent));
            if stride.is_some_and(|stride| stride != run) {
                return Some(false);
            }
            is_certain &= stride.and(extent).is_some();
            run = run.saturating_mul(extent.unwrap_or(points));
        }
        let strides = axes.chain(&other.0).chain(&self.epilogue.batches.0).map(|(axis, _)| at.strides[*axis]);
        for term in strides.chain([at.offset]).map(value) {
            match term {
                Some(term) if term % points != 0 => return Some(false),
                _ => is_certain &= term.is_some(),
            }
        }
        is_certain.then_some(true)
    }
}
