//! The positions of a mask's true elements: `bool[n], i64[segments] -> i32[count] or i64[count]`. See
//! [`TruePositions`] for what the second operand holds.

use tl_kernels::{DType, TruePositions};

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type, Value, Values};

impl Rules for TruePositions {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("true_positions {}", operands.join(", "))
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(mask), Type::Tensor(ends)] = operands else { return false };
        [mask, ends, result].iter().all(|vector| vector.rank() == 1)
            && matches!([mask.dtype, ends.dtype, result.dtype], [DType::Bool, DType::I64, DType::I32 | DType::I64])
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Zero
    }

    fn batch<'e, 'a>(&self, _: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        unreachable!("its size differs by row, which `vmap` has refused")
    }
}

impl RoutineRules for TruePositions {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall {
        let extents = vec![values.tensor(operands[0]).element_count(), result.element_count()];
        RoutineCall { dtype: result.dtype, extents, inputs: operands.to_vec(), target: None }
    }
}
