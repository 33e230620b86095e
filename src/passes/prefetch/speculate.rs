//! Writes the block that speculatively makes the next iteration's upload during this one.

use std::collections::HashMap;

use tl_runtime::host::{BinaryOp, HostOp, UnaryOp};

use super::slice::{LoopBody, Origin};
use crate::ir::{Block, Instruction, NoPrefetch, Op, Size, Transfer, Type, Value, Values};
use crate::source::Span;

/// A bool that an iteration has checked, or branched on.
pub struct Guard {
    pub condition: Value,
    pub is: bool,
}

/// Builds a block that yields the next iteration's upload and its `keys`. Kernels rely on the `guards` that come before
/// them, so the block checks those first.
pub fn next_upload(
    upload: &Instruction,
    keys: &[Value],
    guards: &[Guard],
    body: &LoopBody,
    values: &mut Values,
) -> Result<Block, NoPrefetch> {
    let (emitted, known) = Default::default();
    Speculator { body, values, span: upload.span, emitted, known }
        .upload(upload, keys, guards)
        .ok_or(NoPrefetch::UnknownChoice)
}

/// Adjusts a prefetch for a place in the iteration that comes after this many calls of the random generator.
pub fn after_rng_calls(mut prefetch: Instruction, rng_calls: i64) -> Instruction {
    for instruction in &mut prefetch.blocks[0].instructions {
        if let Op::Host(HostOp::PeekRng(others)) = &mut instruction.op {
            *others -= rng_calls;
        }
    }
    prefetch
}

#[derive(Clone, Copy, PartialEq)]
enum Iteration {
    This,
    Next,
}

struct Speculator<'a> {
    body: &'a LoopBody,
    values: &'a mut Values,
    span: Span,
    emitted: Vec<Instruction>,
    /// For each [`Iteration`], the value that replaces each of the body's values.
    known: [HashMap<Value, Value>; 2],
}

impl Speculator<'_> {
    fn upload(mut self, upload: &Instruction, keys: &[Value], guards: &[Guard]) -> Option<Block> {
        if let Some([iteration, iterations]) = self.body.iterations {
            let next = self.value(iteration, Iteration::Next)?;
            let is_another = self.emit(HostOp::Binary(BinaryOp::Lt), vec![next, iterations]);
            self.require(is_another);
        } else if let Some(goes_on) = self.value(self.body.goes_on, Iteration::This) {
            self.require(goes_on);
        }
        for &Guard { condition, is } in guards.iter().filter(|guard| self.body.origin(guard.condition).is_some()) {
            let condition = self.value(condition, Iteration::Next)?;
            let holds = if is { condition } else { self.emit(HostOp::Unary(UnaryOp::Not), vec![condition]) };
            self.require(holds);
        }
        self.duplicate(&Instruction { op: Op::Transfer(Transfer::Copy), ..upload.clone() }, Iteration::Next)?;
        let yielded =
            upload.results.iter().chain(keys).map(|value| self.known[Iteration::Next as usize][value]).collect();
        Some(Block::yielding(self.emitted, yielded, self.span))
    }

    /// What `value` is on `iteration`, if that can be worked out now.
    fn value(&mut self, value: Value, iteration: Iteration) -> Option<Value> {
        if let Some(&known) = self.known[iteration as usize].get(&value) {
            return Some(known);
        }
        let predicted = match (self.body.origin(value), iteration) {
            (None, _) => value,
            (Some(Origin::Work(work)), _) => {
                return self.duplicate(work, iteration).map(|()| self.known[iteration as usize][&value]);
            }
            _ if self.values.is_tensor(value) => return None,
            (Some(Origin::Iteration | Origin::Carried(_)), Iteration::This) => value,
            (Some(Origin::Iteration), Iteration::Next) => {
                let (next, sum) = (self.values.add(Type::INT), &Size::from(value) + &Size::from(1));
                self.emitted.push(Instruction::new(Op::Evaluate(sum), Vec::new(), vec![next], self.span));
                next
            }
            (Some(Origin::Carried(next)), Iteration::Next) => self.value(*next, Iteration::This)?,
            (Some(Origin::RngCall(call, position)), Iteration::Next) => {
                let op = Op::Host(HostOp::PeekRng(self.body.rng_calls + position));
                return self
                    .duplicate(&Instruction { op, ..call.clone() }, iteration)
                    .map(|()| self.known[iteration as usize][&value]);
            }
            (Some(Origin::RngCall(..) | Origin::Other), _) => return None,
        };
        self.known[iteration as usize].insert(value, predicted);
        Some(predicted)
    }

    fn duplicate(&mut self, work: &Instruction, iteration: Iteration) -> Option<()> {
        work.uses(self.values).into_iter().try_for_each(|used| self.value(used, iteration).map(drop))?;
        self.emitted.push(work.duplicate(self.values, &mut self.known[iteration as usize]));
        Some(())
    }

    fn emit(&mut self, op: HostOp, operands: Vec<Value>) -> Value {
        let result = self.values.add(Type::BOOL);
        self.emitted.push(Instruction::new(Op::Host(op), operands, vec![result], self.span));
        result
    }

    fn require(&mut self, condition: Value) {
        let op = Op::Host(HostOp::Require("the next iteration gets this far".into()));
        self.emitted.push(Instruction::new(op, vec![condition], Vec::new(), self.span));
    }
}
