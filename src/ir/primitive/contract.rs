//! The batched matrix product.

use tl_kernels::DType;

use super::{Batch, Cost, Cotangent, Primitive, Properties, Rules, Vjp};
use crate::ir::{Coordinate, Size, TensorType, Term, Type, Window};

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

    /// The operand may have the size 1 along batch axes of the result, if those share it. Its cotangent is then summed
    /// over them within the product, so that no item has one of its own.
    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        let (shape, whole) = (at.x.shape(), at.g.shape());
        let (other, batch) = (at.operand(1 - at.position).transposed(), shape.len() - 2);
        let shared: Vec<usize> = (0..batch).filter(|&axis| shape[axis] != whole[axis]).collect();
        let [lhs, rhs] = if at.position == 0 { [at.g, other] } else { [other, at.g] };
        let [lhs, rhs] = [merged(lhs, &shared, batch + 1), merged(rhs, &shared, batch)];
        Cotangent::Scaled(at.x.alike(Primitive::Contract, &[lhs.value, rhs.value]))
    }

    /// If the rows share an operand, they make the other one longer, so that the shared one is read once.
    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        let Some(side) = (0..2).find(|side| !at.is_batched(1 - side)) else { return at.unchanged() };
        // The axis that the rows join, in the batched operand and in the result.
        let axis = at.result.rank() - 2 + side;
        let joined = |shape: &[Size]| [&shape[..axis], &[at.rows * &shape[axis]], &shape[axis + 1..]].concat();
        let mut operands = at.operands.to_vec();
        operands[side] = at.operand(side).moved(0, axis).reshape(&joined(&at.unbatched(side).shape())).value;
        let product = at.emitter.tensor(Primitive::Contract, &operands, at.result.dtype, &joined(&at.result.shape));
        let (before, after) = at.result.shape.split_at(axis);
        product.reshape(&[before, std::slice::from_ref(at.rows), after].concat()).moved(axis, 0)
    }
}

/// Moves the `shared` batch axes into the matrices' `axis`, and leaves the size 1 in their place.
fn merged<'e, 'a>(matrices: Term<'e, 'a>, shared: &[usize], axis: usize) -> Term<'e, 'a> {
    if shared.is_empty() {
        return matrices;
    }
    let shape = matrices.shape();
    let before = (0..axis).filter(|axis| !shared.contains(axis));
    let order: Vec<usize> = before.chain(shared.iter().copied()).chain(axis..shape.len()).collect();
    let (mut window, mut merged) = (Window::identity(shape.len()), shape.clone());
    order.iter().enumerate().for_each(|(position, &axis)| window.0[axis] = Coordinate::along(position));
    for &batch in shared {
        (merged[axis], merged[batch]) = (&merged[axis] * &shape[batch], Size::from(1));
    }
    matrices.view(window, &Vec::from_iter(order.iter().map(|&axis| shape[axis].clone()))).reshape(&merged)
}
