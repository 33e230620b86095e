//! Views, which show a tensor's elements in another arrangement and take no memory.

use tl_kernels::{DType, ReduceOp};

use super::{Batch, Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Coordinate, Size, TensorType, Term, Type, Value, Window};

/// `tensor -> tensor` with the same elements in the same order.
pub struct Reshape;

impl Rules for Reshape {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("reshape {}", operands[0])
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        matches!(operands, [Type::Tensor(source)] if source.may_reshape_to(result))
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Free)
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Moved(at.g.reshape(&at.x.shape()))
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.unchanged()
    }
}

/// `tensor -> tensor`, seen through a window.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct View(pub Window);

impl Rules for View {
    fn text(&self, operands: &[String], size: &dyn Fn(&Size) -> String) -> String {
        format!("view {}[{}]", operands[0], self.0.text(size))
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        matches!(operands, [Type::Tensor(source)] if source.dtype == result.dtype && self.0.maps(result, source))
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Free)
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Accumulated(sum_over_places(&self.0, at.x, at.g, at.so_far))
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.apply(Self(self.0.batched()))
    }
}

/// Each element of the source gets the sum of `g` over the places that show it.
fn sum_over_places<'e, 'a>(window: &Window, x: Term<'e, 'a>, g: Term<'e, 'a>, so_far: Option<Value>) -> Term<'e, 'a> {
    let mut shape = g.shape();
    let broadcast: Vec<usize> = (0..shape.len()).filter(|&axis| !window.follows(axis) && !shape[axis].is(1)).collect();
    broadcast.iter().for_each(|&axis| shape[axis] = Size::from(1));
    let g = if broadcast.is_empty() { g } else { g.reduce(ReduceOp::Sum, &broadcast).spread(&broadcast, &shape) };
    match (inverse(window, &x.shape(), &shape), so_far) {
        (Some(inverse), _) => g.view(inverse, &x.shape()).added_to(so_far),
        (None, None) if overlapping_axis(window, &shape).is_none() => x.zeros_like().update(window.clone(), g),
        // Many windows may add to one element, so halves are added up in f32.
        (None, _) if x.ty().dtype.is_narrow() && overlapping_axis(window, &shape).is_some() => {
            let sums = add_through(window, g.emitter.full(0.0, DType::F32, &x.shape()), g.widened());
            sums.cast(x.ty().dtype).added_to(so_far)
        }
        (None, _) => add_through(window, so_far.map_or_else(|| x.zeros_like(), |total| g.emitter.term(total)), g),
    }
}

/// The inverse window, if the view shows each element of the source exactly once and only moves or flips dimensions.
fn inverse(window: &Window, source: &[Size], view: &[Size]) -> Option<Window> {
    let mut back: Vec<Option<Coordinate>> = vec![None; view.len()];
    for (dimension, (Coordinate { offset, steps }, size)) in window.0.iter().zip(source).enumerate() {
        let moving: Vec<_> = steps.iter().filter(|(axis, _)| !view[*axis].is(1)).collect();
        let is_whole = |step: &Size| step.is(1) && offset.is(0) || step.is(-1) && (size - offset).is(1);
        match moving[..] {
            [] if size.is(1) => {}
            [(axis, step)] if view[*axis] == *size && is_whole(step) && back[*axis].is_none() => {
                back[*axis] = Some(Coordinate::slice(dimension, offset.clone(), step.clone()));
            }
            _ => return None,
        }
    }
    Some(Window(back.into_iter().map(|coordinate| coordinate.unwrap_or(Coordinate::fixed(Size::ZERO))).collect()))
}

/// Adds `g` to what `window` shows of `total`. Windows that overlap are added a position at a time, in a loop.
fn add_through<'e, 'a>(window: &Window, total: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
    let shape = g.shape();
    let Some(axis) = overlapping_axis(window, &shape) else {
        return total.update(window.clone(), total.view(window.clone(), &shape) + g);
    };
    total.fold(&shape[axis], |position, total| {
        let mut window = window.clone();
        for Coordinate { offset, steps } in &mut window.0 {
            steps.extract_if(.., |step| step.0 == axis).for_each(|(_, step)| *offset = &*offset + &(&step * &position));
        }
        add_through(&window, total, g.along(axis, Coordinate::fixed(position), Size::from(1)))
    })
}

/// The shortest of the axes along which the window may overlap itself.
fn overlapping_axis(window: &Window, shape: &[Size]) -> Option<usize> {
    let steps_over = |outer: &(usize, Size), inner: &(usize, Size)| {
        let room = &outer.1 - &(&inner.1 * &shape[inner.0]);
        inner.1.as_constant().is_some_and(|step| step > 0) && room.as_constant().is_some_and(|room| room >= 0)
    };
    let overlapping = window.0.iter().flat_map(|coordinate| {
        let moving: Vec<_> = coordinate.steps.iter().filter(|(axis, _)| !shape[*axis].is(1)).collect();
        match moving[..] {
            [] | [_] => Vec::new(),
            [a, b] if steps_over(a, b) || steps_over(b, a) => Vec::new(),
            _ => moving.iter().map(|(axis, _)| *axis).collect(),
        }
    });
    // Among run-time sizes, the last axis is the likeliest to be the short axis of a sliding window.
    overlapping.rev().min_by_key(|&axis| shape[axis].as_constant().unwrap_or(i64::MAX))
}
