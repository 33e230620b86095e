//! A kernel's axes, and positions in tensors as functions of them.
//!
//! Views are composed here. Where a reshape cuts across an axis, the axis is split so that positions stay affine;
//! only when that fails does a position need a division at run time.

use std::collections::{BTreeMap, BTreeSet};

use crate::ir::{Size, Window};
use crate::source::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AxisId(usize);

/// One tensor at one position in a kernel: a place in its group's list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReadId(pub usize);

/// What an axis is for. A kernel lists its axes in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// An axis of a map, of a row kernel's rows, or of a product's batch.
    Outer,
    Row,
    Column,
    /// An axis that is reduced or contracted.
    Inner,
    /// The keys or the queries that attention sums over.
    Term,
}

struct Axis {
    extent: Size,
    role: Role,
    may_split: bool,
    /// The outer and the inner axis that have taken its place.
    parts: Option<[AxisId; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Axis(AxisId),
    /// A place in [`Space::computed`].
    Computed(usize),
}

/// A part of a position that is not affine.
#[derive(Clone, Debug, PartialEq)]
pub enum Computed {
    Quotient(Index, Size),
    Remainder(Index, Size),
    /// A gather's index, which has to be checked against `limit`.
    Lookup {
        read: ReadId,
        limit: Size,
        wraps: bool,
        span: Span,
    },
}

/// `offset + Σ coefficient * atom`
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub offset: Size,
    pub terms: BTreeMap<Atom, Size>,
}

/// A position in a tensor, in the coordinates of some shape with as many elements. A reshape changes nothing in it.
#[derive(Clone, Debug)]
pub struct Position {
    pub shape: Vec<Size>,
    pub coordinates: Vec<Index>,
}

#[derive(Default)]
pub struct Space {
    axes: Vec<Axis>,
    /// The axes that have not been split, outermost first.
    order: Vec<AxisId>,
    pub computed: Vec<Computed>,
}

impl Index {
    fn of(atom: Atom) -> Self {
        Self { offset: Size::ZERO, terms: BTreeMap::from([(atom, Size::from(1))]) }
    }

    fn add_term(&mut self, atom: Atom, coefficient: &Size) {
        let sum = &self.terms.remove(&atom).unwrap_or_default() + coefficient;
        if !sum.is(0) {
            self.terms.insert(atom, sum);
        }
    }

    /// `self + other * factor`
    pub fn plus(mut self, other: &Self, factor: &Size) -> Self {
        self.offset = &self.offset + &(&other.offset * factor);
        other.terms.iter().for_each(|(atom, coefficient)| self.add_term(*atom, &(coefficient * factor)));
        self
    }

    fn row_major<'a>(dimensions: impl IntoIterator<Item = (&'a Size, &'a Self)>) -> Self {
        dimensions.into_iter().fold(Self::default(), |outer, (size, inner)| inner.clone().plus(&outer, size))
    }

    pub fn stride(&self, axis: AxisId) -> Size {
        self.terms.get(&Atom::Axis(axis)).cloned().unwrap_or_default()
    }

    /// The axes that it depends on, if it is affine.
    pub fn axes(&self) -> Option<BTreeSet<AxisId>> {
        self.terms.keys().map(|atom| if let Atom::Axis(axis) = atom { Some(*axis) } else { None }).collect()
    }
}

impl Position {
    /// The position in a source of shape `source` that a window shows at these coordinates.
    pub fn through(window: &Window, coordinates: &[Index], source: &[Size]) -> Self {
        let coordinates = window.0.iter().map(|coordinate| {
            let start = Index { offset: coordinate.offset.clone(), terms: BTreeMap::new() };
            coordinate.steps.iter().fold(start, |sum, (axis, step)| sum.plus(&coordinates[*axis], step))
        });
        Self { shape: source.to_vec(), coordinates: coordinates.collect() }
    }
}

impl Space {
    /// Adds an innermost axis, unless its extent is 1, and gives the position along it.
    pub fn add_axis(&mut self, extent: &Size, role: Role) -> Index {
        if extent.is(1) { Index::default() } else { self.add(extent, role, true) }
    }

    /// Adds an axis that a kernel must have exactly one of.
    pub fn add_whole_axis(&mut self, extent: &Size, role: Role) -> Index {
        self.add(extent, role, false)
    }

    fn add(&mut self, extent: &Size, role: Role, may_split: bool) -> Index {
        let axis = self.new_axis(extent.clone(), role, may_split);
        self.order.push(axis);
        Index::of(Atom::Axis(axis))
    }

    fn new_axis(&mut self, extent: Size, role: Role, may_split: bool) -> AxisId {
        self.axes.push(Axis { extent, role, may_split, parts: None });
        AxisId(self.axes.len() - 1)
    }

    /// Adds axes that visit every element of `shape`.
    pub fn visit(&mut self, shape: &[Size], role: Role) -> Position {
        Position { shape: shape.to_vec(), coordinates: shape.iter().map(|size| self.add_axis(size, role)).collect() }
    }

    pub fn axes(&self) -> &[AxisId] {
        &self.order
    }

    pub fn axes_for(&self, role: Role) -> Vec<AxisId> {
        self.order.iter().copied().filter(|axis| self.axes[axis.0].role == role).collect()
    }

    pub fn extent(&self, axis: AxisId) -> &Size {
        &self.axes[axis.0].extent
    }

    pub fn volume(&self, axes: &[AxisId]) -> Size {
        axes.iter().map(|&axis| self.extent(axis)).product()
    }

    pub fn set_role(&mut self, axis: AxisId, role: Role) {
        self.axes[axis.0].role = role;
    }

    /// The position that runs through these axes in order.
    pub fn along(&self, axes: &[AxisId]) -> Position {
        let shape = axes.iter().map(|&axis| self.extent(axis).clone()).collect();
        Position { shape, coordinates: axes.iter().map(|&axis| Index::of(Atom::Axis(axis))).collect() }
    }

    pub fn compute(&mut self, computed: Computed) -> Index {
        let position = self.computed.iter().position(|known| *known == computed).unwrap_or_else(|| {
            self.computed.push(computed);
            self.computed.len() - 1
        });
        Index::of(Atom::Computed(position))
    }

    /// `index` over the axes as they are now, since some may have been split after it was made.
    pub fn current(&self, index: &Index) -> Index {
        let start = Index { offset: index.offset.clone(), terms: BTreeMap::new() };
        index.terms.iter().fold(start, |sum, (&atom, coefficient)| match atom {
            Atom::Axis(axis) if let Some(parts) = self.axes[axis.0].parts => {
                sum.plus(&self.flat(&self.along(&parts)), coefficient)
            }
            _ => sum.plus(&Index::of(atom), coefficient),
        })
    }

    /// The number of elements before `position` in memory.
    pub fn flat(&self, position: &Position) -> Index {
        self.current(&Index::row_major(position.shape.iter().zip(&position.coordinates)))
    }

    /// The coordinates of `position` in a tensor of this shape.
    pub fn coordinates(&mut self, position: &Position, shape: &[Size]) -> Vec<Index> {
        let mut coordinates = vec![Index::default(); shape.len()];
        let from: Vec<_> = position.shape.iter().zip(&position.coordinates).filter(|(size, _)| !size.is(1)).collect();
        let to: Vec<usize> = (0..shape.len()).filter(|&dimension| !shape[dimension].is(1)).collect();
        if position.shape == shape {
            coordinates.clone_from(&position.coordinates);
        } else {
            let (mut from, mut to) = (&from[..], &to[..]);
            while !to.is_empty() {
                let (taken, given) =
                    shortest_equal_runs(from.iter().map(|(size, _)| *size), to.iter().map(|&d| &shape[d]));
                let mut rest = Index::row_major(from[..taken].iter().copied());
                for &dimension in to[1..given].iter().rev() {
                    (rest, coordinates[dimension]) = self.divide(&rest, &shape[dimension]);
                }
                coordinates[to[0]] = rest;
                (from, to) = (&from[taken..], &to[given..]);
            }
        }
        coordinates.iter().map(|coordinate| self.current(coordinate)).collect()
    }

    /// The quotient and the remainder.
    fn divide(&mut self, index: &Index, divisor: &Size) -> (Index, Index) {
        for (atom, coefficient) in self.current(index).terms {
            if let Atom::Axis(axis) = atom {
                self.split_to_fit(axis, &coefficient, divisor);
            }
        }
        let index = self.current(index);
        let (mut quotient, mut rest) = (Index::default(), Index::default());
        (quotient.offset, rest.offset) = match (index.offset.as_constant(), divisor.as_constant()) {
            (Some(offset), Some(divisor @ 1..)) => {
                (offset.div_euclid(divisor).into(), offset.rem_euclid(divisor).into())
            }
            _ => {
                index.offset.exact_div(divisor).map_or((Size::ZERO, index.offset.clone()), |whole| (whole, Size::ZERO))
            }
        };
        for (&atom, coefficient) in &index.terms {
            match coefficient.exact_div(divisor) {
                Some(whole) => quotient.add_term(atom, &whole),
                None => rest.add_term(atom, coefficient),
            }
        }
        if self.stays_below(&rest, divisor) {
            return (quotient, rest);
        }
        let carry = self.compute(Computed::Quotient(rest.clone(), divisor.clone()));
        (quotient.plus(&carry, &Size::from(1)), self.compute(Computed::Remainder(rest, divisor.clone())))
    }

    /// Splits an axis with this stride, so that its outer part moves by whole divisors.
    fn split_to_fit(&mut self, axis: AxisId, stride: &Size, divisor: &Size) {
        let Axis { ref extent, role, may_split, .. } = self.axes[axis.0];
        if may_split
            && is_positive(stride)
            && let Some(inner) = divisor.exact_div(stride).filter(|inner| !inner.is(1))
            && let Some(outer) = extent.exact_div(&inner).filter(|outer| !outer.is(1))
        {
            let parts = [outer, inner].map(|extent| self.new_axis(extent, role, true));
            self.axes[axis.0].parts = Some(parts);
            self.order =
                self.order.iter().flat_map(|&old| if old == axis { parts.to_vec() } else { vec![old] }).collect();
        }
    }

    /// Whether `index` is sure to be in `0..limit`.
    fn stays_below(&self, index: &Index, limit: &Size) -> bool {
        let (mut lowest, mut highest) = (index.offset.clone(), index.offset.clone());
        for (atom, coefficient) in &index.terms {
            let extent = match *atom {
                Atom::Axis(axis) => self.extent(axis),
                Atom::Computed(position) => match &self.computed[position] {
                    Computed::Remainder(_, extent) | Computed::Lookup { limit: extent, .. } => extent,
                    Computed::Quotient(..) => return false,
                },
            };
            let end = if is_positive(coefficient) {
                &mut highest
            } else if coefficient.as_constant().is_some() {
                &mut lowest
            } else {
                return false;
            };
            *end = &*end + &(coefficient * &(extent - &Size::from(1)));
        }
        let is_whole_range = index.terms.is_empty() && index.offset.is(0);
        let room = (limit - &highest).as_constant();
        is_whole_range || lowest.as_constant().is_some_and(|lowest| lowest >= 0) && room.is_some_and(|room| room > 0)
    }

    /// Whether `flat` visits each of `count` elements exactly once as `axes`, and no others, run.
    pub fn covers(&self, flat: &Index, count: &Size, axes: &[AxisId]) -> bool {
        let (mut left, mut covered) = (axes.to_vec(), Size::from(1));
        while let Some(next) = left.iter().position(|&axis| flat.stride(axis) == covered) {
            covered = &covered * self.extent(left.swap_remove(next));
        }
        left.is_empty() && flat.terms.len() == axes.len() && flat.offset.is(0) && covered == *count
    }
}

/// Strides are products of sizes and constant steps, so their coefficients show their sign.
fn is_positive(stride: &Size) -> bool {
    stride.terms().all(|(_, coefficient)| coefficient > 0)
}

/// The lengths of the shortest prefixes of two shapes that provably have equal element counts, or else the lengths of
/// the whole shapes.
fn shortest_equal_runs<'a>(from: impl Iterator<Item = &'a Size>, to: impl Iterator<Item = &'a Size>) -> (usize, usize) {
    let products = |sizes: &mut dyn Iterator<Item = &'a Size>| -> Vec<Size> {
        let multiply = |product: &mut Size, size| {
            *product = &*product * size;
            Some(product.clone())
        };
        sizes.scan(Size::from(1), multiply).collect()
    };
    let (from, to) = (products(&mut { from }), products(&mut { to }));
    let equal = from.iter().enumerate().find_map(|(i, a)| Some((i + 1, to.iter().position(|b| a == b)? + 1)));
    equal.unwrap_or((from.len(), to.len()))
}
