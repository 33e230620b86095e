//! A stable sort: `tensor -> i64 tensor` of the positions that put the last dimension in order.

use tl_kernels::{DType, Sort};

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type, Value, Values};

impl Rules for Sort {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("sort {}{}", operands[0], if self.descending { " descending" } else { "" })
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        matches!(operands, [Type::Tensor(source)] if source.shape == result.shape) && result.dtype == DType::I64
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Zero
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        if at.result.rank() == 0 { at.emitter.full(0.0, DType::I64, &at.shape()) } else { at.unchanged() }
    }
}

impl RoutineRules for Sort {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall {
        let (rows, row) = result.shape.split_at(result.rank().saturating_sub(1));
        let extents = vec![rows.iter().product(), row.iter().product()];
        RoutineCall { dtype: values.tensor(operands[0]).dtype, extents, inputs: operands.to_vec(), target: None }
    }
}
