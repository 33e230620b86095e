//! The batched matrix product.

use tl_kernels::DType;

use super::{Cost, Cotangent, Primitive, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type, Window};

/// `[batch..., m, k], [batch..., k, n] -> [batch..., m, n]`
pub struct Contract;

impl Rules for Contract {
    fn text(&self, operands: &[String], _: &dyn Fn(&Size) -> String) -> String {
        format!("contract {}", operands.join(", "))
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(lhs), Type::Tensor(rhs)] = operands else { return false };
        let ([batch @ .., m, n], Some(k)) = (&result.shape[..], lhs.shape.last()) else { return false };
        result.dtype != DType::Bool
            && [lhs, rhs].iter().all(|side| side.dtype == result.dtype)
            && lhs.is_batch_of(batch, [m, k])
            && rhs.is_batch_of(batch, [k, n])
    }

    fn properties(&self) -> Properties {
        Properties::of(Cost::Heavy)
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        let [lhs, rhs] =
            if at.position == 0 { [at.g, transposed(at.operand(1))] } else { [transposed(at.operand(0)), at.g] };
        Cotangent::Scaled(at.x.alike(Primitive::Contract, &[lhs.value, rhs.value]))
    }
}

fn transposed<'e, 'a>(matrices: Term<'e, 'a>) -> Term<'e, 'a> {
    let mut shape = matrices.shape();
    let (mut window, last) = (Window::identity(shape.len()), shape.len() - 1);
    window.0.swap(last - 1, last);
    shape.swap(last - 1, last);
    matrices.view(window, &shape)
}
