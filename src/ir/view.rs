//! Windows: the index maps behind slices, transposes, broadcasts, flips, diagonals and `unfold`.

use std::ops::Range;

use super::{Size, TensorType, Value};

/// For each dimension of a source tensor, which position a view's element comes from.
///
/// `x[2:, 5].expand(7, -1)`, whose axes are `i0` and `i1`, is `[i1 + 2, 5]`. Every position is within the source:
/// whoever makes a window checks that first.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Window(pub Vec<Coordinate>);

/// `offset + Σ step * (position along the view's axis)`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Coordinate {
    pub offset: Size,
    pub steps: Vec<(usize, Size)>,
}

impl Coordinate {
    /// Follows one axis of the view.
    pub fn along(axis: usize) -> Self {
        Self::slice(axis, Size::ZERO, Size::from(1))
    }

    pub fn slice(axis: usize, offset: Size, step: Size) -> Self {
        Self { offset, steps: vec![(axis, step)] }
    }

    /// The same position for every element.
    pub fn fixed(offset: Size) -> Self {
        Self { offset, steps: Vec::new() }
    }

    fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.steps.iter().map(|(_, step)| step).chain([&self.offset])
    }
}

impl Window {
    /// With a new shape, this renames sizes that a run-time check has shown to be equal.
    pub fn identity(rank: usize) -> Self {
        Self((0..rank).map(Coordinate::along).collect())
    }

    /// Shows one item, with `rank` dimensions, along the source's first.
    pub fn row(position: Size, rank: usize) -> Self {
        Self([Coordinate::fixed(position)].into_iter().chain(Self::identity(rank).0).collect())
    }

    /// The view's axis `i` is the source's dimension `order[i]`.
    pub fn permutation(order: &[usize]) -> Self {
        let mut window = Self::identity(order.len());
        order.iter().enumerate().for_each(|(axis, &dimension)| window.0[dimension] = Coordinate::along(axis));
        window
    }

    /// The run-time ints that it depends on.
    pub fn symbols(&self) -> impl Iterator<Item = Value> {
        self.0.iter().flat_map(Coordinate::sizes).flat_map(Size::symbols)
    }

    pub fn replace_symbols(&mut self, replacement: &impl Fn(Value) -> Value) {
        for coordinate in &mut self.0 {
            coordinate.offset.replace_symbols(replacement);
            coordinate.steps.iter_mut().for_each(|(_, step)| step.replace_symbols(replacement));
        }
    }

    /// Whether it leads from `view`'s axes to `source`'s dimensions, and stays inside where constants can tell.
    pub fn maps(&self, view: &TensorType, source: &TensorType) -> bool {
        let steps = || self.0.iter().flat_map(|coordinate| &coordinate.steps);
        if self.0.len() != source.rank() || steps().any(|(axis, _)| *axis >= view.rank()) {
            return false;
        }
        let surely_has_elements = view.element_count().as_constant().is_some_and(|count| count > 0);
        let leaves = |(coordinate, size): (&Coordinate, &Size)| {
            let (mut lowest, mut highest) = (coordinate.offset.as_constant()?, coordinate.offset.as_constant()?);
            for (axis, step) in &coordinate.steps {
                let reach = step.as_constant()?.checked_mul(view.shape[*axis].as_constant()? - 1)?;
                (lowest, highest) = (lowest.checked_add(reach.min(0))?, highest.checked_add(reach.max(0))?);
            }
            Some(lowest < 0 || highest >= size.as_constant()?)
        };
        !surely_has_elements || self.0.iter().zip(&source.shape).all(|dimension| leaves(dimension) != Some(true))
    }

    /// As in `i1 + 2, 5`.
    pub fn text(&self, size: &dyn Fn(&Size) -> String) -> String {
        let step = |(axis, step): &(usize, Size)| match step.terms().count() {
            _ if step.is(1) => format!("i{axis}"),
            0 | 1 => format!("{}*i{axis}", size(step)),
            _ => format!("({})*i{axis}", size(step)),
        };
        let coordinate = |Coordinate { offset, steps }: &Coordinate| {
            let offset = (steps.is_empty() || !offset.is(0)).then(|| size(offset));
            Vec::from_iter(steps.iter().map(step).chain(offset)).join(" + ")
        };
        Vec::from_iter(self.0.iter().map(coordinate)).join(", ")
    }

    /// The window that shows the same as `outer` does of this window's view, unless either may overlap itself.
    pub fn then(&self, outer: &Self) -> Option<Self> {
        let composed = |Coordinate { offset, steps }: &Coordinate| match &steps[..] {
            [] => Some(Coordinate::fixed(offset.clone())),
            [(axis, step)] if outer.0[*axis].steps.len() <= 1 => {
                let Coordinate { offset: start, steps } = &outer.0[*axis];
                let steps = steps.iter().map(|(axis, stride)| (*axis, step * stride)).collect();
                Some(Coordinate { offset: offset + &(step * start), steps })
            }
            _ => None,
        };
        self.0.iter().map(composed).collect::<Option<_>>().map(Self)
    }

    /// The range of each dimension that a view of this shape shows, if it is a constant box with its source's axes.
    pub fn region(&self, shape: &[Size]) -> Option<Vec<Range<i64>>> {
        let range = |(axis, (Coordinate { offset, steps }, size)): (usize, (&Coordinate, &Size))| {
            let start =
                offset.as_constant().filter(|_| *steps == [(axis, Size::from(1))] || steps.is_empty() && size.is(1))?;
            Some(start..start.checked_add(size.as_constant()?)?)
        };
        (self.0.len() == shape.len()).then(|| self.0.iter().zip(shape).enumerate().map(range).collect())?
    }

    /// Whether moving along this axis of the view moves in the source.
    pub fn follows(&self, axis: usize) -> bool {
        self.0.iter().flat_map(|coordinate| &coordinate.steps).any(|step| step.0 == axis)
    }

    /// Whether a view of this shape may show an element more than once, as broadcasts and overlapping windows do.
    pub fn may_repeat(&self, shape: &[Size]) -> bool {
        let broadcasts = shape.iter().enumerate().any(|(axis, size)| !size.is(1) && !self.follows(axis));
        broadcasts || self.may_overlap(shape)
    }

    /// Whether several axes of a view of this shape move along one dimension, as they do in sliding windows.
    pub fn may_overlap(&self, shape: &[Size]) -> bool {
        self.0.iter().any(|coordinate| coordinate.steps.iter().filter(|(axis, _)| !shape[*axis].is(1)).count() > 1)
    }
}
