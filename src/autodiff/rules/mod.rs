//! The VJP of each primitive. `x` is the primal operand, `y` the primal result and `g` the result's cotangent.
//!
//! Rules emit only primitives that have rules themselves, so a gradient can be differentiated again.

mod elementwise;
mod indexing;
mod reductions;
mod views;

use std::ops::Range;

use tl_kernels::{BinaryOp, ReduceOp, UnaryOp};

use super::activity::Activity;
use super::emit::Term;
use crate::ir::{Elementwise, Instruction, Op, Value, Window};

/// The operands that get a cotangent, if they are float tensors. Loops and branches have rules of their own.
pub fn differentiable_operands(Instruction { op, operands, .. }: &Instruction) -> Range<usize> {
    match op {
        Op::Map(_) | Op::Reduce(..) | Op::Scan(..) | Op::Contract | Op::Attention { .. } => 0..operands.len(),
        Op::View(_) | Op::Reshape | Op::Update(_) | Op::Gather { .. } | Op::Scatter { .. } => 0..operands.len(),
        Op::Copy | Op::Pin => 0..1,
        Op::Surrogate => 1..operands.len(),
        Op::Host(_) | Op::Evaluate(_) | Op::Fill | Op::Iota(_) | Op::RandomBits | Op::Sort { .. } => 0..0,
        Op::If | Op::For | Op::While | Op::Timed | Op::Yield | Op::Recall(_) | Op::Keep => 0..0,
        Op::Launch(_) | Op::CopyAsync | Op::Record(..) | Op::Wait(..) | Op::Sync(_) | Op::Free => 0..0,
        Op::Borrow | Op::Part(_) | Op::Allocate | Op::Shelf | Op::Fetch { .. } | Op::SendAhead => 0..0,
    }
}

/// The cotangent of the operand at `position`: `so_far` plus this instruction's VJP, which counts only if `g`'s
/// `predicate` holds.
pub fn vjp<'e, 'a>(
    instruction: &Instruction,
    position: usize,
    g: Term<'e, 'a>,
    predicate: Option<Value>,
    so_far: Option<Value>,
    activity: &Activity,
) -> Term<'e, 'a> {
    let Instruction { op, operands, results, .. } = instruction;
    let term = |value: Value| g.emitter.term(value);
    let (x, y) = (term(operands[position]), term(results[0]));
    let share = match op {
        Op::Copy | Op::Pin | Op::Map(Elementwise::Checked(_)) => g,
        Op::Surrogate => g.resized(&x.shape()),
        Op::Reshape => g.reshape(&x.shape()),
        Op::Map(Elementwise::Cast) => g.cast(x.ty().dtype),
        Op::Map(Elementwise::Select) if position == 1 => g.only_if(term(operands[0]), 0.0),
        Op::Map(Elementwise::Select) => g.unless(term(operands[0]), 0.0),
        Op::Map(Elementwise::Unary(op)) => in_full_precision([x, y, g], |[x, y, g]| elementwise::unary(*op, x, y, g)),
        Op::Map(Elementwise::Binary(op)) => in_full_precision([y, g], |[y, g]| {
            let [a, b] = [0, 1].map(|side| g.emitter.as_tensor(operands[side], &y.ty()).widened());
            elementwise::binary(*op, position == 0, [a, b], y, g)
        }),
        Op::Reduce(ReduceOp::Sum, dimensions) => reductions::reduce(ReduceOp::Sum, dimensions, x, y, g),
        Op::Reduce(op, dimensions) => {
            in_full_precision([x, y, g], |[x, y, g]| reductions::reduce(*op, dimensions, x, y, g))
        }
        Op::Scan(op, dimension) => in_full_precision([x, y, g], |[x, y, g]| reductions::scan(*op, *dimension, x, y, g)),
        Op::Contract if position == 0 => contract(g, transposed(term(operands[1])), x),
        Op::Contract => contract(transposed(term(operands[0])), g, x),
        Op::Update(window) if position == 0 => g.update(window.clone(), term(operands[1]).zeros_like()),
        Op::Update(window) => g.view(window.clone(), &x.shape()),
        Op::Scatter { adds } if position == 0 => indexing::scatter_target(*adds, operands, g),
        Op::Scatter { adds } => indexing::scatter_values(*adds, term(operands[1]), x, g),
        // These add to a part of the cotangent in place, so that a loop over rows is not quadratic.
        Op::View(window) => return views::view(window, x, g, so_far),
        Op::Gather { picks, wraps } => return indexing::gather(picks, *wraps, operands, g, so_far, activity),
        Op::Attention { .. } => unreachable!("the library gives attention a surrogate, which takes its gradient"),
        _ => unreachable!("no gradient passes to an operand of {op:?}"),
    };
    predicate.filter(|_| multiplies(op)).map_or(share, |predicate| share.only_when(predicate)).added_to(so_far)
}

/// Evaluates `formula` on halves in f32 and rounds once, so that no intermediate result overflows.
fn in_full_precision<'e, 'a, const N: usize>(
    terms: [Term<'e, 'a>; N],
    formula: impl FnOnce([Term<'e, 'a>; N]) -> Term<'e, 'a>,
) -> Term<'e, 'a> {
    formula(terms.map(Term::widened)).cast(terms[0].ty().dtype)
}

/// Whether the VJP multiplies `g` by a primal value. If that is infinite, a `g` of zeros becomes NaN.
fn multiplies(op: &Op) -> bool {
    match op {
        Op::Map(Elementwise::Unary(op)) => *op != UnaryOp::Neg,
        Op::Map(Elementwise::Binary(op)) => !matches!(op, BinaryOp::Add | BinaryOp::Sub),
        Op::Reduce(op, _) | Op::Scan(op, _) => *op == ReduceOp::Prod,
        _ => *op == Op::Contract,
    }
}

fn transposed<'e, 'a>(matrices: Term<'e, 'a>) -> Term<'e, 'a> {
    let mut shape = matrices.shape();
    let (mut window, last) = (Window::identity(shape.len()), shape.len() - 1);
    window.0.swap(last - 1, last);
    shape.swap(last - 1, last);
    matrices.view(window, &shape)
}

fn contract<'e, 'a>(lhs: Term<'e, 'a>, rhs: Term<'e, 'a>, like: Term<'e, 'a>) -> Term<'e, 'a> {
    like.alike(Op::Contract, &[lhs.value, rhs.value])
}
