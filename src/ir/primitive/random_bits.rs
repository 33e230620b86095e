//! The raw output of the random generator: `seed: int, call: int -> i32 tensor`.

use tl_kernels::{DType, RandomBits};
use tl_runtime::value::Kind;

use super::{Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Size, TensorType, Type, Value, Values};

impl Rules for RandomBits {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("random_bits {}", operands.join(", "))
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        matches!(operands, [Type::Host(Kind::Int), Type::Host(Kind::Int)]) && result.dtype == DType::I32
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Moderate)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Zero
    }
}

impl RoutineRules for RandomBits {
    fn lower(&self, operands: &[Value], result: &TensorType, _: &Values) -> RoutineCall {
        RoutineCall {
            dtype: result.dtype,
            extents: vec![result.element_count()],
            inputs: Vec::new(),
            numbers: operands.to_vec(),
            target: None,
        }
    }
}
