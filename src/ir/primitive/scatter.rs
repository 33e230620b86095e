//! Writing or adding rows at positions that another tensor holds. Its derivative is a gather.
//!
//! `target [t, w], positions i64[n], rows [n, w] -> target` with row `positions[i]` set to `rows[i]`, or increased by
//! it. The last write wins, adding bools is `or`, and a position outside `0..t` is skipped.

use tl_kernels::{BinaryOp, DType, Routine, Scatter, Sort};

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Iota, Size, TensorType, Term, Type, Value, Values};

impl Rules for Scatter {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        let how = if self.adds { "adding" } else { "with" };
        format!("scatter {}[{}] {how} {}", operands[0], operands[1], operands[2])
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(target), Type::Tensor(positions), Type::Tensor(rows)] = operands else { return false };
        let ([_, width], [count]) = (&target.shape[..], &positions.shape[..]) else { return false };
        target.is_like(result)
            && positions.dtype == DType::I64
            && rows.dtype == target.dtype
            && rows.is_batch_of(&[], [count, width])
    }

    fn properties(&self) -> Properties {
        Properties { updates_target: true, ..Properties::of(Cost::Moderate) }
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Moved(match at.position {
            0 if self.adds => at.g,
            0 => at.g.scatter(false, at.operand(1), at.operand(2).zeros_like()),
            _ => rows_vjp(self.adds, at.operand(1), at.g),
        })
    }

    /// The targets are put one above the other.
    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        let ([target, positions, rows], [height, width]) =
            ([0, 1, 2].map(|it| at.operand(it)), [0, 1].map(|it| &at.result.shape[it]));
        let starts = at.emitter.tensor(Iota(0), &[], DType::I64, &positions.shape()) * height;
        let (positions, count) =
            ((positions + starts).only_if(positions.is_position_in(height), -1.0), positions.ty().element_count());
        let (positions, rows) =
            (positions.reshape(std::slice::from_ref(&count)), rows.reshape(&[count, width.clone()]));
        target.reshape(&[at.rows * height, width.clone()]).scatter(self.adds, positions, rows).reshape(&at.shape())
    }
}

impl RoutineRules for Scatter {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall {
        let extents =
            vec![result.shape[0].clone(), values.tensor(operands[1]).element_count(), result.shape[1].clone()];
        RoutineCall { dtype: result.dtype, extents, inputs: operands[1..].to_vec(), target: Some(operands[0]) }
    }
}

/// A row that was skipped, or that a later one overwrote, gets zeros.
fn rows_vjp<'e, 'a>(adds: bool, positions: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
    let rows = g.shape().swap_remove(0);
    let is_inside = positions.is_position_in(&rows);
    let inside = positions.only_if(is_inside, 0.0);
    let counts = if adds { is_inside } else { is_inside & is_last_writer(positions, inside, rows) };
    let found = g.rows_at(inside);
    found.only_if(counts.spread(&[1], &found.shape()), 0.0)
}

/// Whether no later one of the `positions` is the same. `inside` has them with a 0 for each that is not in `0..rows`.
fn is_last_writer<'e, 'a>(positions: Term<'e, 'a>, inside: Term<'e, 'a>, rows: Size) -> Term<'e, 'a> {
    /// With more rows than this for each position, sorting the positions costs less than a table of all the rows.
    const MAX_ROWS_PER_POSITION: i64 = 64;
    let (emitter, count) = (positions.emitter, positions.shape().swap_remove(0));
    let column = [count.clone(), Size::from(1)];
    let order = emitter.positions(&column);
    let is_sparse = |count: &i64| rows.as_constant().is_none_or(|rows| rows / MAX_ROWS_PER_POSITION > *count);
    let Some(count) = count.as_constant().filter(is_sparse) else {
        let last_writers = emitter.full(0.0, DType::I64, &[rows, Size::from(1)]).scatter(false, positions, order);
        return last_writers.rows_at(inside).equals(order).reshape(&column[..1]);
    };
    // The sort is stable, so the last writer ends its run of equal positions.
    let writers = positions.alike(Routine::Sort(Sort { descending: false }), &[positions.value]);
    let (sorted, last) = (positions.reshape(&column).rows_at(writers), &Size::from(count - 1));
    let next = sorted.rows_at((order + &Size::from(1)).binary(BinaryOp::Min, last).reshape(&column[..1]));
    let ends_run = sorted.binary(BinaryOp::Ne, next) | order.equals(last);
    emitter.full(0.0, DType::Bool, &column).scatter(false, writers, ends_run).reshape(&column[..1])
}
