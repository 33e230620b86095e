//! Whether a gradient comes to a value at all, where that depends on the path that a run takes.
//!
//! A branch or a loop has to pass on a tensor even for a value that it did not use, and passes zeros. Were those
//! multiplied by a derivative, an infinite one would give NaN, as in `let n = sqrt(s); if n > 0 { x / n }`. So such a
//! gradient has a *condition*, a run-time bool, and nothing comes of it while that is false.

use std::collections::HashSet;

use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::Constant;

use super::Reverser;
use super::activity::Activity;
use super::rules::differentiable_operands;
use crate::ir::{Block, Instruction, Op, Type, Value};
use crate::source::Span;

impl Reverser<'_> {
    /// Notes that the gradient `sum` has come if any of its `parts` has.
    pub(super) fn note_sum(&mut self, sum: Value, parts: impl IntoIterator<Item = Value>, span: Span) {
        let conditions: Option<Vec<Value>> =
            parts.into_iter().map(|part| self.conditions.get(&part).copied()).collect();
        let or = Op::Host(HostOp::Binary(BinaryOp::Or));
        let either = |a, b| if a == b { a } else { self.builder.emit_number(or.clone(), vec![a, b], Type::BOOL, span) };
        if let Some(condition) = conditions.map(|all| all.into_iter().reduce(either)) {
            let condition = condition.unwrap_or_else(|| self.builder.emit_constant(Constant::Bool(false), span));
            self.conditions.insert(sum, condition);
        }
    }

    pub(super) fn is_sure(&self, gradient: Value) -> bool {
        !self.conditions.contains_key(&gradient)
    }

    /// `gradients` and then their conditions, as a branch or a loop passes them on.
    pub(super) fn with_conditions(&mut self, gradients: &[Value], span: Span) -> Vec<Value> {
        let always = self.builder.emit_constant(Constant::Bool(true), span);
        let conditions = gradients.iter().map(|gradient| self.conditions.get(gradient).copied().unwrap_or(always));
        gradients.iter().copied().chain(conditions).collect()
    }

    /// The gradients among values that were so passed on. Those that `are_sure` need no condition.
    pub(super) fn take_conditions(&mut self, passed: &[Value], are_sure: &[bool]) -> Vec<Value> {
        let (gradients, conditions) = passed.split_at(are_sure.len());
        let unsure = (0..are_sure.len()).filter(|&position| !are_sure[position]);
        self.conditions.extend(unsure.map(|position| (gradients[position], conditions[position])));
        gradients.to_vec()
    }
}

/// Of the `slots` of a loop whose results surely get a gradient, those that get one on every iteration too.
pub fn sure_slots(activity: &Activity, looping: &Instruction, mut slots: Vec<usize>) -> Vec<usize> {
    loop {
        let (count, body) = (slots.len(), &looping.blocks[0]);
        let reached = surely_reached(activity, body, slots.iter().map(|slot| body.yielded()[slot + 1]).collect());
        slots.retain(|&slot| reached.contains(&looping.carried()[slot]));
        if slots.len() == count || slots.is_empty() {
            return slots;
        }
    }
}

/// Adds to `reached` the values that their gradients go on to, whichever path is taken through `block`.
fn surely_reached(activity: &Activity, block: &Block, mut reached: HashSet<Value>) -> HashSet<Value> {
    for instruction @ Instruction { op, operands, results, blocks, .. } in block.body().iter().rev() {
        let has_gradient = |result: &Value| reached.contains(result) && activity.is_active(*result);
        let slots: Vec<usize> = (0..results.len()).filter(|&slot| has_gradient(&results[slot])).collect();
        let through =
            |side: &Block| surely_reached(activity, side, slots.iter().map(|&it| side.yielded()[it]).collect());
        match op {
            _ if slots.is_empty() => {}
            Op::If => reached.extend(&through(&blocks[0]) & &through(&blocks[1])),
            Op::For => reached.extend(sure_slots(activity, instruction, slots).iter().map(|slot| operands[slot + 1])),
            _ => reached.extend(&operands[differentiable_operands(instruction)]),
        }
    }
    reached
}
