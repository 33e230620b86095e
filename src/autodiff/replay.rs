//! Running code a second time, with no effects and with the same random draws.

use std::collections::HashMap;

use tl_runtime::host::{Effect, HostOp};

use crate::ir::{Block, Builder, Instruction, Op, Type, Value, Values};
use crate::source::Span;

/// Copies instructions under new values.
#[derive(Default)]
pub struct Replay {
    pub renamed: HashMap<Value, Value>,
}

impl Replay {
    pub fn get(&self, value: Value) -> Value {
        self.renamed.get(&value).copied().unwrap_or(value)
    }

    /// `None` for an effect, which has happened already. Draws are kept, since later ones count them.
    pub fn instruction(&mut self, values: &mut Values, original: &Instruction) -> Option<Instruction> {
        if matches!(&original.op, Op::Host(op) if op.effect() == Effect::Writes && !moves_generator(op)) {
            return None;
        }
        let mut define = |originals: &[Value]| -> Vec<Value> {
            let fresh: Vec<Value> = originals.iter().map(|&value| values.add_like(value)).collect();
            self.renamed.extend(originals.iter().copied().zip(fresh.iter().copied()));
            fresh
        };
        let header = |block: &Block| Block { parameters: define(&block.parameters), instructions: Vec::new() };
        let blocks = original.blocks.iter().map(header).collect();
        let results = define(&original.results);
        let mut copy = Instruction {
            blocks,
            ..Instruction::new(original.op.clone(), original.operands.clone(), results, original.span)
        };
        copy.replace_uses(values, &|value| self.get(value));
        for (block, original) in copy.blocks.iter_mut().zip(&original.blocks) {
            block.instructions =
                original.instructions.iter().filter_map(|inner| self.instruction(values, inner)).collect();
        }
        Some(copy)
    }
}

fn moves_generator(op: &HostOp) -> bool {
    matches!(op, HostOp::NextDraw | HostOp::Seed | HostOp::ResumeDraws)
}

/// The state of the random generator: its seed and its count of calls.
#[derive(Clone, Copy)]
pub struct Draws(pub [Value; 2]);

impl Draws {
    /// The state now, if the instruction's blocks use the generator.
    pub fn before(builder: &mut Builder, instruction: &Instruction) -> Option<Self> {
        let mut draws = false;
        let mut visit = |inner: &Instruction| draws |= matches!(&inner.op, Op::Host(op) if moves_generator(op));
        instruction.blocks.iter().for_each(|block| block.walk(&mut visit));
        draws.then(|| {
            let state = Self([Type::INT; 2].map(|int| builder.values.add(int)));
            builder.push(Instruction::new(Op::Host(HostOp::NextDraw), Vec::new(), state.0.to_vec(), instruction.span));
            state.resume(builder, instruction.span);
            state
        })
    }

    pub fn resume(self, builder: &mut Builder, span: Span) {
        builder.push(Instruction::new(Op::Host(HostOp::ResumeDraws), self.0.to_vec(), Vec::new(), span));
    }
}
