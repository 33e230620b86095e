//! A triangular solve: `a[batch, n, n], b[batch, n, width] -> x[batch, n, width]` with `a @ x = b`.

use tl_kernels::{BinaryOp, DType, Routine, Substitute};

use super::{Batch, Cost, Cotangent, Properties, RoutineCall, RoutineRules, Rules, Vjp};
use crate::ir::{Iota, Primitive, Size, TensorType, Term, Type, Value, Values};

impl Rules for Substitute {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("{} {}", Routine::Substitute(*self), operands.join(", "))
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let ([Type::Tensor(a), Type::Tensor(b)], [batch, n, _]) = (operands, &result.shape[..]) else { return false };
        matches!(result.dtype, DType::F32 | DType::F64)
            && (a.dtype == result.dtype && a.is_batch_of(std::slice::from_ref(batch), [n, n]))
            && b.is_like(result)
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    /// Both cotangents start with the same solve, which is left to CSE.
    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        let transposed = Routine::Substitute(Self { is_upper: !self.is_upper, ..*self });
        let of_b = at.g.alike(transposed, &[at.operand(0).transposed().value, at.g.value]);
        if at.position == 1 {
            return Cotangent::Scaled(of_b);
        }
        let axes = if self.is_upper { [1, 2] } else { [2, 1] };
        let [lesser, greater] = axes.map(|axis| at.g.emitter.tensor(Iota(axis), &[], DType::I64, &at.x.shape()));
        let is_read = lesser.binary(if self.is_unit { BinaryOp::Lt } else { BinaryOp::Le }, greater);
        Cotangent::Scaled(
            (-at.x.alike(Primitive::Contract, &[of_b.value, at.y.transposed().value])).only_if(is_read, 0.0),
        )
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        if at.is_batched(0) {
            return at.merged();
        }
        // Rows that share the triangle become more columns.
        let [batch, n, width] = [0, 1, 2].map(|axis| at.result.shape[axis].clone());
        let sides = at.operand(1).moved(0, 2);
        let joined = sides.reshape(&[batch, n, at.rows * &width]);
        joined.alike(at.op.clone(), &[at.operands[0], joined.value]).reshape(&sides.shape()).moved(2, 0)
    }
}

impl RoutineRules for Substitute {
    fn lower(&self, operands: &[Value], result: &TensorType, _: &Values) -> RoutineCall {
        RoutineCall { dtype: result.dtype, extents: result.shape.clone(), inputs: operands.to_vec(), target: None }
    }
}
