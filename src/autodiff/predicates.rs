//! Predicated cotangents, for values that are used on only some of the paths that a run may take.
//!
//! A branch or a loop must yield a cotangent even for a value that it did not use, and yields zeros. Multiplied by an
//! infinite derivative, those would give NaN, as in `let n = sqrt(s); if n > 0 { x / n }`. So such a cotangent has a
//! *predicate*, a run-time bool, and contributes nothing while that is false. One without is *unconditional*.

use std::collections::HashSet;

use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::Constant;

use super::Differentiator;
use super::activity::Activity;
use super::vjp::differentiable_operands;
use crate::ir::{Block, Control, Instruction, Op, Type, Value};
use crate::source::Span;

impl Differentiator<'_> {
    /// Gives the cotangent `sum` the `or` of the predicates of its `parts`, unless one of them is unconditional.
    pub(super) fn predicate_sum(&mut self, sum: Value, parts: impl IntoIterator<Item = Value>, span: Span) {
        if let Some(predicate) = self.any_predicate(parts, span) {
            self.predicates.insert(sum, predicate);
        }
    }

    /// The `or` of the predicates of these cotangents, or `None` if one of them is unconditional.
    pub(super) fn any_predicate(&mut self, cotangents: impl IntoIterator<Item = Value>, span: Span) -> Option<Value> {
        let predicates: Vec<Value> =
            cotangents.into_iter().map(|cotangent| self.predicates.get(&cotangent).copied()).collect::<Option<_>>()?;
        let or = Op::Host(HostOp::Binary(BinaryOp::Or));
        let either = |a, b| if a == b { a } else { self.builder.emit_number(or.clone(), vec![a, b], Type::BOOL, span) };
        let any = predicates.into_iter().reduce(either);
        Some(any.unwrap_or_else(|| self.builder.emit_constant(Constant::Bool(false), span)))
    }

    pub(super) fn is_unconditional(&self, cotangent: Value) -> bool {
        !self.predicates.contains_key(&cotangent)
    }

    /// `cotangents` followed by their predicates, which is what a backward branch or loop yields.
    pub(super) fn with_predicates(&mut self, cotangents: &[Value], span: Span) -> Vec<Value> {
        let always = self.builder.emit_constant(Constant::Bool(true), span);
        let predicates = cotangents.iter().map(|cotangent| self.predicates.get(cotangent).copied().unwrap_or(always));
        cotangents.iter().copied().chain(predicates).collect()
    }

    /// The inverse of [`Self::with_predicates`]: gives the cotangents, and records the predicates that are needed.
    pub(super) fn take_predicates(&mut self, passed: &[Value], are_unconditional: &[bool]) -> Vec<Value> {
        let (cotangents, predicates) = passed.split_at(are_unconditional.len());
        let predicated = (0..are_unconditional.len()).filter(|&position| !are_unconditional[position]);
        self.predicates.extend(predicated.map(|position| (cotangents[position], predicates[position])));
        cotangents.to_vec()
    }
}

/// Of the `slots` of a loop whose results have unconditional cotangents, those that have one on every iteration too.
pub fn unconditional_slots(activity: &Activity, looping: &Instruction, mut slots: Vec<usize>) -> Vec<usize> {
    loop {
        let (count, body) = (slots.len(), &looping.blocks[0]);
        let reached = always_reached(activity, body, slots.iter().map(|slot| body.yielded()[slot + 1]).collect());
        slots.retain(|&slot| reached.contains(&looping.carried()[slot]));
        if slots.len() == count || slots.is_empty() {
            return slots;
        }
    }
}

/// Extends `reached` by the values to which its cotangents propagate on every path through `block`.
fn always_reached(activity: &Activity, block: &Block, mut reached: HashSet<Value>) -> HashSet<Value> {
    for instruction @ Instruction { op, operands, results, blocks, .. } in block.body().iter().rev() {
        let has_cotangent = |result: &Value| reached.contains(result) && activity.is_active(*result);
        let slots: Vec<usize> = (0..results.len()).filter(|&slot| has_cotangent(&results[slot])).collect();
        let through =
            |side: &Block| always_reached(activity, side, slots.iter().map(|&it| side.yielded()[it]).collect());
        match op {
            _ if slots.is_empty() => {}
            Op::Control(Control::If) => reached.extend(&through(&blocks[0]) & &through(&blocks[1])),
            Op::Control(Control::For) => {
                reached.extend(unconditional_slots(activity, instruction, slots).iter().map(|slot| operands[slot + 1]))
            }
            _ => reached.extend(&operands[differentiable_operands(instruction)]),
        }
    }
    reached
}
