//! Extents, positions and offsets: as C++, as constants and as a launch's numbers.
//!
//! The position along axis `a` is the variable `ia`, and the launch's number `k` is `nk`, as in the IR's text.

use super::code::{Code, emit};
use crate::{Affine, Dim, Kernel, Load, Node, Scalar};

/// The limit on a 32-bit index. It leaves room for the threads of the last block that overshoot the end.
const LIMIT_32_BITS: u64 = (1 << 31) - (1 << 24);

/// Axes that one flat position runs over, each with its extent, outermost first.
#[derive(Clone)]
pub struct Group(pub Vec<(usize, Dim)>);

impl Group {
    /// Consecutive axes, from axis `first` on.
    pub fn new(first: usize, extents: &[Dim]) -> Self {
        Self((first..).zip(extents.iter().copied()).collect())
    }

    pub fn count(&self, numbers: &[Scalar]) -> u64 {
        self.0.iter().map(|(_, extent)| extent.resolve(numbers).unsigned_abs()).fold(1, u64::saturating_mul)
    }

    /// The extent of the last axis.
    pub fn innermost(&self, numbers: &[Scalar]) -> i64 {
        self.0.last().map_or(1, |(_, extent)| extent.resolve(numbers))
    }

    /// The one stride with which `at` steps through all the points in a run, if there is one.
    pub fn stride(&self, at: &Affine, numbers: &[Scalar]) -> Option<i64> {
        let axes = self.0.iter().map(|(axis, extent)| (at.strides[*axis].resolve(numbers), extent.resolve(numbers)));
        let mut axes = axes.filter(|(_, extent)| *extent != 1).rev();
        let Some(innermost) = axes.next() else { return Some(0) };
        let follows = |(stride, extent): (i64, i64), outer: (i64, i64)| {
            (stride.checked_mul(extent) == Some(outer.0)).then_some(outer)
        };
        axes.try_fold(innermost, follows).map(|_| innermost.0)
    }

    /// The number of points, unless it is known only at run time.
    pub fn constant(&self) -> Option<u64> {
        self.0.iter().try_fold(1_u64, |points, (_, extent)| Some(points.saturating_mul(constant(*extent)?)))
    }

    /// The number of points, as C++.
    pub fn count_text(&self) -> String {
        if let Some(count) = self.constant() {
            return count.min(i64::MAX.unsigned_abs()).to_string();
        }
        let factors: Vec<_> = self.0.iter().map(|(_, extent)| extent.to_string()).collect();
        let widen = if constant(self.0[0].1).is_some() { "(Index)" } else { "" };
        format!("{widen}{}", factors.join(" * "))
    }

    /// Declares the position along each axis, given the flat one.
    pub fn write_positions(&self, code: &mut Code, flat: &str) {
        match self.0.as_slice() {
            [] => {}
            [(axis, _)] => emit!(code, "const Index i{axis} = {flat};"),
            [(outermost, _), inner @ ..] => {
                emit!(code, "MixedRadix<Unsigned> {flat}_digits = {{(Unsigned){flat}}};");
                for (axis, extent) in inner.iter().rev() {
                    emit!(code, "const Index i{axis} = {flat}_digits.take({});", divisor(*extent));
                }
                emit!(code, "const Index i{outermost} = {flat}_digits.rest;");
            }
        }
    }

    /// The distance that `at` puts between neighbouring points. `None` if that is not constant, or if there is only one
    /// point.
    pub fn spacing(&self, at: &Affine) -> Option<u64> {
        let (axis, _) = self.0.iter().rfind(|(_, extent)| *extent != Dim::Const(1))?;
        constant(at.strides[*axis])
    }

    /// `at` with only these axes' strides.
    pub fn part_of(&self, at: &Affine) -> Affine {
        let mut strides = vec![Dim::ZERO; at.strides.len()];
        self.0.iter().for_each(|(axis, _)| strides[*axis] = at.strides[*axis]);
        Affine { offset: Dim::ZERO, strides }
    }
}

/// Makes an extent safe to divide by. Code for an empty axis never runs, but it must not contain a division by a
/// constant zero.
pub fn divisor(extent: Dim) -> Dim {
    if extent == Dim::ZERO { Dim::Const(1) } else { extent }
}

/// The magnitude of `dim`, unless it is known only at run time.
pub fn constant(dim: Dim) -> Option<u64> {
    match dim {
        Dim::Const(value) => Some(value.unsigned_abs()),
        Dim::Number(_) => None,
    }
}

/// Where the body loads and the kernel stores.
pub fn accesses(kernel: &Kernel) -> impl Iterator<Item = &Affine> {
    let loads =
        kernel.body.iter().filter_map(|node| if let Node::Load(Load { at, .. }) = node { Some(at) } else { None });
    loads.chain(kernel.stores.iter().map(|store| &store.at))
}

pub fn is_dense(stride: Dim) -> bool {
    matches!(stride, Dim::Const(1 | -1))
}

/// Whether an `int` can count the points of these axes in a run, and hold every sum of an affine's terms over them.
pub fn fit_32_bits<'a>(extents: &[Dim], affines: impl IntoIterator<Item = &'a Affine>, numbers: &[Scalar]) -> bool {
    let size = |dim: Dim| dim.resolve(numbers).unsigned_abs();
    let extents = || extents.iter().map(|extent| size(*extent).max(1));
    let reach = |at: &Affine| {
        let terms = at.strides.iter().zip(extents()).map(|(stride, extent)| size(*stride).saturating_mul(extent));
        terms.fold(size(at.offset), u64::saturating_add)
    };
    extents().fold(1, u64::saturating_mul) < LIMIT_32_BITS && affines.into_iter().all(|at| reach(at) < LIMIT_32_BITS)
}

fn affines(kernel: &Kernel) -> impl Iterator<Item = &Affine> {
    let indices = kernel.body.iter().filter_map(|node| if let Node::Index(at) = node { Some(at) } else { None });
    accesses(kernel).chain(indices)
}

/// Whether the kernel's own axes, body and stores need no more than 32 bits in a run.
pub fn body_fits_32_bits(kernel: &Kernel, numbers: &[Scalar]) -> bool {
    fit_32_bits(&kernel.axes, affines(kernel), numbers)
}

/// The positions of the numbers that the axes, body and stores use as extents, strides or offsets. They have the C++
/// type `Index`.
pub fn index_numbers(kernel: &Kernel) -> impl Iterator<Item = usize> {
    let terms = affines(kernel).flat_map(|at| at.strides.iter().chain([&at.offset]));
    let dims = kernel.axes.iter().chain(terms);
    dims.filter_map(|dim| if let Dim::Number(position) = dim { Some(*position) } else { None })
}

/// Whether the kernel's extents and strides are constants, and with `and_offsets` its offsets too.
pub fn has_constant_layout(kernel: &Kernel, and_offsets: bool) -> bool {
    let affines = affines(kernel).chain(kernel.form.operands().into_iter().map(|operand| &operand.at));
    let terms = affines.flat_map(|at| at.strides.iter().chain(and_offsets.then_some(&at.offset)));
    kernel.axes.iter().chain(terms).copied().chain(kernel.form.summed_extents()).all(|dim| matches!(dim, Dim::Const(_)))
}
