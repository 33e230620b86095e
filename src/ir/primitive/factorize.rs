//! `[batch, m, n] -> [batch, height, width]`: the stacked factors of each matrix. See [`Factorize`].

use tl_kernels::{DType, Factorize};
use tl_runtime::device::DeviceId;

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Placement, Size, TensorType, Term, Type, Value, Values};

impl Rules for Factorize {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("{} {}", self.name(), operands[0])
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(source)] = operands else { return false };
        let ([batch, m, n], [.., width]) = (&source.shape[..], &result.shape[..]) else { return false };
        let is_on_gpu = matches!(result.placement, Placement::On(DeviceId::Cuda(_)));
        matches!((source.dtype, result.dtype), (DType::F32, DType::F32) | (DType::F64, DType::F64))
            && result.shape == [batch.clone(), stacked_height(*self, m, n), width.clone()]
            && (!is_on_gpu || self.runs_on_gpu(width.as_constant()))
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    fn vjp<'e, 'a>(&self, _: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        unreachable!("the library gives each factorization its backward pass")
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.merged()
    }
}

impl RoutineRules for Factorize {
    fn lower(&self, operands: &[Value], result: &TensorType, values: &Values) -> RoutineCall {
        let extents = [&values.tensor(operands[0]).shape, &result.shape[2..]].concat();
        RoutineCall { dtype: result.dtype, extents, inputs: operands.to_vec(), target: None }
    }
}

/// How many rows the factors of an `m` by `n` matrix have.
pub fn stacked_height(factorize: Factorize, m: &Size, n: &Size) -> Size {
    [m, n, &Size::from(1)]
        .into_iter()
        .zip(factorize.height())
        .map(|(size, times)| size * &Size::from(times as i64))
        .sum()
}
