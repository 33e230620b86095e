//! The vector-Jacobian product of an instruction without blocks. Loops and branches have rules of their own.

use std::ops::Range;

use crate::ir::{Cotangent, Instruction, Op, Term, Value, Vjp};

/// The operands that a cotangent passes to, if they are float tensors.
pub fn differentiable_operands(Instruction { op, operands, results, .. }: &Instruction) -> Range<usize> {
    match op {
        Op::Primitive(_) | Op::Transfer(_) => 0..operands.len(),
        Op::Hint(_) => results.len()..operands.len(),
        Op::Control(_) | Op::Host(_) | Op::Evaluate(_) | Op::Schedule(_) => 0..0,
    }
}

/// The operand's cotangent so far, plus this use's contribution. `predicate` is the bool that says whether `at.g` is a
/// real cotangent, if on some paths it is only a placeholder of zeros.
pub fn accumulate<'e, 'a>(op: &Op, at: &Vjp<'_, 'e, 'a>, predicate: Option<Value>) -> Term<'e, 'a> {
    let contribution = match op {
        Op::Primitive(primitive) => primitive.rules().vjp(at),
        Op::Transfer(_) => Cotangent::Moved(at.g),
        Op::Hint(_) => Cotangent::Moved(at.g.resized(&at.x.shape())),
        Op::Control(_) | Op::Host(_) | Op::Evaluate(_) | Op::Schedule(_) => Cotangent::Zero,
    };
    match (contribution, predicate) {
        (Cotangent::Zero, _) => at.x.zeros_like().added_to(at.so_far),
        (Cotangent::Scaled(term), Some(predicate)) => term.only_when(predicate).added_to(at.so_far),
        (Cotangent::Scaled(term) | Cotangent::Moved(term), _) => term.added_to(at.so_far),
        (Cotangent::Accumulated(total), _) => total,
    }
}
