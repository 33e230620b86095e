//! Reading elements at positions that other tensors hold. Its derivative is a scatter.

use tl_kernels::DType;

use super::{Batch, Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type, Value};

/// `source, integer tensors of the result's shape... -> tensor`. An index out of range is a run-time error.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Gather {
    /// One for each dimension of the source.
    pub picks: Vec<Pick>,
    /// Whether a negative index counts from the end.
    pub wraps: bool,
}

/// Where a gather finds its position along one dimension of the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pick {
    /// The element's own position along this axis of the result.
    Axis(usize),
    /// The element of the operand at this position, which is at least 1.
    Operand(usize),
}

impl Rules for Gather {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        let pick = |pick: &Pick| match *pick {
            Pick::Axis(axis) => format!("i{axis}"),
            Pick::Operand(position) => operands[position].clone(),
        };
        let picks = Vec::from_iter(self.picks.iter().map(pick)).join(", ");
        format!("gather {}[{picks}]{}", operands[0], if self.wraps { " wrapping" } else { "" })
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(source), indices @ ..] = operands else { return false };
        let is_index = |ty: &&Type| matches!(ty, Type::Tensor(t) if t.dtype.is_integer() && t.shape == result.shape);
        let exists = |pick: &Pick| match *pick {
            Pick::Axis(axis) => axis < result.rank(),
            Pick::Operand(position) => (1..operands.len()).contains(&position),
        };
        (source.dtype, source.rank()) == (result.dtype, self.picks.len())
            && indices.iter().all(is_index)
            && self.picks.iter().all(exists)
    }

    fn properties(&self) -> Properties {
        Properties { may_fail: true, ..Properties::of(Cost::Moderate) }
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        let (&Vjp { operands, g, so_far, views, .. }, picks, wraps) = (at, &self.picks, self.wraps);
        let (emitter, source) = (g.emitter, g.emitter.term(operands[0]));
        let (source_shape, shape) = (source.shape(), g.shape());
        let is_broadcast_along = |index, axis| views.get(&index).is_some_and(|(_, window)| !window.follows(axis));
        // Trailing dimensions that the gather copies whole, as an embedding does, form rows. The scatter then needs one
        // position for each row, and not one for each element.
        let is_copied = |&(dimension, axis): &(usize, usize)| {
            picks[dimension] == Pick::Axis(axis)
                && !picks[..dimension].contains(&Pick::Axis(axis))
                && source_shape[dimension] == shape[axis]
                && !shape[axis].is(0)
                && operands[1..].iter().all(|&index| is_broadcast_along(index, axis))
        };
        let copied = (0..picks.len()).rev().zip((0..shape.len()).rev()).take_while(is_copied).count();
        let ((table, row), picked) = (source_shape.split_at(picks.len() - copied), &shape[..shape.len() - copied]);

        // Each index is viewed again without those axes. Slicing them off would fail where one is empty at run time.
        let indices = operands[1..].iter().map(|&index| match views.get(&index) {
            Some((base, window)) => emitter.term(*base).view(window.clone(), picked).value,
            None => index,
        });
        // Gathering the positions checks and wraps the indices just as gathering the elements did.
        let operands: Vec<Value> = [emitter.positions(table).value].into_iter().chain(indices).collect();
        let positions =
            emitter.tensor(Gather { picks: picks[..table.len()].to_vec(), wraps }, &operands, DType::I64, picked);

        let [rows, count, width] = [table, picked, row].map(|sizes| sizes.iter().product::<Size>());
        let total =
            so_far.map_or_else(|| source.zeros_like(), |total| emitter.term(total)).reshape(&[rows, width.clone()]);
        let (positions, rows) = (positions.reshape(std::slice::from_ref(&count)), g.reshape(&[count, width]));
        Cotangent::Accumulated(total.scatter(true, positions, rows).reshape(&source_shape))
    }

    /// A source that the rows share stays as it is, so that it has one cotangent.
    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        let shifted =
            self.picks.iter().map(|&pick| if let Pick::Axis(axis) = pick { Pick::Axis(axis + 1) } else { pick });
        let picks = at.is_batched(0).then_some(Pick::Axis(0)).into_iter().chain(shifted).collect();
        let source = if at.is_batched(0) { at.operand(0) } else { at.unbatched(0) };
        let indices = (1..at.operands.len()).map(|position| at.operand(position).value);
        let operands = Vec::from_iter([source.value].into_iter().chain(indices));
        at.emitter.tensor(Self { picks, wraps: self.wraps }, &operands, at.result.dtype, &at.shape())
    }
}
