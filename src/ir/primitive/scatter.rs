//! Writing or adding rows at positions that another tensor holds. Its derivative is a gather.
//!
//! `target [t, w], positions i64[n], rows [n, w] -> target` with row `positions[i]` set to `rows[i]`, or increased by
//! it. The last write wins, adding bools is `or`, and a position outside `0..t` is skipped.

use tl_kernels::{BinaryOp, DType, Scatter};

use super::{Cost, Cotangent, Gather, Pick, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type, Value, Values};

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
            _ => rows_vjp(self.adds, at.operand(1), at.x, at.g),
        })
    }
}

impl RoutineRules for Scatter {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall {
        let extents =
            vec![result.shape[0].clone(), values.tensor(operands[1]).element_count(), result.shape[1].clone()];
        RoutineCall {
            dtype: result.dtype,
            extents,
            inputs: operands[1..].to_vec(),
            numbers: Vec::new(),
            target: Some(operands[0]),
        }
    }
}

/// A row that was skipped, or that a later one overwrote, gets zeros.
fn rows_vjp<'e, 'a>(adds: bool, positions: Term<'e, 'a>, values: Term<'e, 'a>, g: Term<'e, 'a>) -> Term<'e, 'a> {
    let (emitter, rows, count) = (g.emitter, g.shape().swap_remove(0), values.shape().swap_remove(0));
    let is_inside = positions.is_above(-1.0) & positions.is_below(&rows);
    let inside = positions.only_if(is_inside, 0.0);
    let look_up = |table: Term<'e, 'a>, shape: &[Size]| {
        let op = Gather { picks: vec![Pick::Operand(1), Pick::Axis(1)], wraps: false };
        emitter.tensor(op, &[table.value, inside.spread(&[1], shape).value], table.ty().dtype, shape)
    };
    let mut counts = is_inside;
    if !adds {
        let column = [count, Size::from(1)];
        let order = emitter.positions(&column);
        let last_writers = emitter.full(0.0, DType::I64, &[rows, Size::from(1)]).scatter(false, positions, order);
        counts = counts.binary(BinaryOp::And, look_up(last_writers, &column).equals(order).reshape(&column[..1]));
    }
    look_up(g, &values.shape()).only_if(counts.spread(&[1], &values.shape()), 0.0)
}
