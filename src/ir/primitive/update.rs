//! Writing to a part of a tensor.

use super::{Batch, Cost, Cotangent, Properties, Rules, Vjp};
use crate::ir::{Size, TensorType, Term, Type, Window};

/// `target, value -> target` with `value` in place of what the window shows. The window shows no element twice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Update(pub Window);

impl Rules for Update {
    fn text(&self, operands: &[String], size: &dyn Fn(&Size) -> String) -> String {
        format!("update {}[{}] with {}", operands[0], self.0.text(size), operands[1])
    }

    fn is_well_typed(&self, operands: &[&Type], result: &TensorType) -> bool {
        let [Type::Tensor(target), Type::Tensor(value)] = operands else { return false };
        target.is_like(result) && value.dtype == target.dtype && self.0.maps(value, target)
    }

    fn properties(&self) -> Properties {
        Properties { updates_target: true, ..Properties::of(Cost::Moderate) }
    }

    fn vjp<'e, 'a>(&self, at: &Vjp<'_, 'e, 'a>) -> Cotangent<'e, 'a> {
        Cotangent::Moved(match at.position {
            0 => at.g.update(self.0.clone(), at.operand(1).zeros_like()),
            _ => at.g.view(self.0.clone(), &at.x.shape()),
        })
    }

    fn batch<'e, 'a>(&self, at: &Batch<'_, 'e, 'a>) -> Term<'e, 'a> {
        at.apply(Self(self.0.batched()))
    }
}
