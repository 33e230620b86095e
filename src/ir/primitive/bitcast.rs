//! `tensor -> tensor` with the same bytes, as another dtype. The two differ only in their last size.

use tl_kernels::Bitcast;

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type, Value, Values};

impl Rules for Bitcast {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("bitcast {}", operands[0])
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        matches!(operands, [Type::Tensor(source)] if source.dtype == self.from && source.rank() == result.rank())
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Moderate)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Zero
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.unchanged()
    }
}

impl RoutineRules for Bitcast {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall {
        let extents = vec![values.tensor(operands[0]).element_count(), result.element_count()];
        RoutineCall { dtype: result.dtype, extents, inputs: operands.to_vec(), target: None }
    }
}
