//! Rematerialization: running a block a second time, without its effects, so that it computes the same values.
//!
//! Two things in a block depend on when it runs: random numbers, and reads of files and the clock. The host has a state for each, the RNG state
//! and the position in its log of reads. Both are saved before the block first runs, and restored before it runs again.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tl_runtime::host::{Effect, HostOp, LogOp};

use crate::ir::{Block, Builder, Hint, Instruction, Op, Type, Value, Values};
use crate::source::Span;

/// Copies instructions, giving each result and parameter a new value.
#[derive(Default)]
pub struct Remat {
    pub renamed: HashMap<Value, Value>,
    /// Whether the original has not run, so that the copy needs its effects.
    keeps_effects: bool,
}

impl Remat {
    pub fn new(renamed: HashMap<Value, Value>) -> Self {
        Self { renamed, keeps_effects: false }
    }

    /// For a block that runs only where it is copied to.
    pub fn inlining(renamed: HashMap<Value, Value>) -> Self {
        Self { renamed, keeps_effects: true }
    }

    pub fn get(&self, value: Value) -> Value {
        self.renamed.get(&value).copied().unwrap_or(value)
    }

    /// `None` for an effect, which has happened already. What advances the [`HostState`] is kept, since later
    /// instructions depend on it.
    pub fn instruction(&mut self, values: &mut Values, original: &Instruction) -> Option<Instruction> {
        let is_effect = |op: &HostOp| op.effect() == Effect::Writes && !uses_rng(op) && !uses_log(op);
        if !self.keeps_effects && matches!(&original.op, Op::Host(op) if is_effect(op)) {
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
        let mut copy = Instruction::new(original.op.clone(), original.operands.clone(), results, original.span)
            .with_blocks(blocks);
        copy.replace_uses(values, &|value| self.get(value));
        let outer = self.keeps_effects;
        self.keeps_effects |= original.op == Op::Hint(Hint::Custom);
        for (block, original) in copy.blocks.iter_mut().zip(&original.blocks) {
            block.instructions =
                original.instructions.iter().filter_map(|inner| self.instruction(values, inner)).collect();
        }
        self.keeps_effects = outer;
        Some(copy)
    }
}

fn uses_rng(op: &HostOp) -> bool {
    matches!(op, HostOp::AdvanceRng | HostOp::Seed | HostOp::RestoreRng)
}

fn uses_log(op: &HostOp) -> bool {
    matches!(op, HostOp::Log(_))
}

pub fn has_host_op(blocks: &[Block], is_wanted: fn(&HostOp) -> bool) -> bool {
    blocks.iter().any(|block| block.has(&|op| matches!(op, Op::Host(op) if is_wanted(op))))
}

/// The parts of the host's state that some blocks use.
#[derive(Clone, Copy)]
pub struct HostState {
    /// The seed and the count of calls.
    rng: Option<[Value; 2]>,
    log_position: Option<Value>,
}

impl HostState {
    /// Emits instructions that read the parts of the state that the instruction's blocks use.
    pub fn save(builder: &mut Builder, Instruction { blocks, span, .. }: &Instruction) -> Self {
        let rng = has_host_op(blocks, uses_rng).then(|| {
            let state = [Type::INT; 2].map(|int| builder.values.add(int));
            builder.push(Instruction::new(Op::Host(HostOp::AdvanceRng), Vec::new(), state.to_vec(), *span));
            // Reading the state has advanced it.
            Self { rng: Some(state), log_position: None }.restore(builder, *span);
            state
        });
        let position = || builder.emit(Op::Host(HostOp::Log(LogOp::Position)), Vec::new(), Type::INT, *span);
        Self { rng, log_position: has_host_op(blocks, uses_log).then(position) }
    }

    pub fn restore(self, builder: &mut Builder, span: Span) {
        let mut push = |op, operands| builder.push(Instruction::new(Op::Host(op), operands, Vec::new(), span));
        self.rng.inspect(|state| push(HostOp::RestoreRng, state.to_vec()));
        self.log_position.inspect(|&position| push(HostOp::Log(LogOp::Seek), vec![position]));
    }

    /// The int values that hold the state.
    pub fn values(self) -> impl Iterator<Item = Value> {
        self.rng.into_iter().flatten().chain(self.log_position)
    }

    pub fn map(self, mut replace: impl FnMut(Value) -> Value) -> Self {
        Self { rng: self.rng.map(|state| state.map(&mut replace)), log_position: self.log_position.map(replace) }
    }
}

/// Sends the reads of files in a branch or a loop through the host's log, so that a second run gets the same results.
///
/// ```text
/// %1 = load %path : f32[8]     becomes     %2 = log load %path : int
///                                          %1 = logged %2 : f32[8]
/// ```
/// A logged read always runs, so one whose results nothing uses is left as it is, to be dropped.
pub fn log_reads(values: &mut Values, instruction: &mut Instruction) {
    if !has_host_op(&instruction.blocks, HostOp::reads_world) {
        return;
    }
    let mut used = HashSet::new();
    instruction.blocks.iter().for_each(|block| block.walk(&mut |inner| used.extend(inner.uses(values))));
    let mut log_in = |block: &mut Block| {
        for mut inner in std::mem::take(&mut block.instructions) {
            if let Op::Host(read) = &mut inner.op
                && read.reads_world()
                && inner.results.iter().any(|result| used.contains(result))
            {
                let record = LogOp::Record(Arc::new(std::mem::replace(read, HostOp::Log(LogOp::Results))));
                let entry = vec![values.add(Type::INT)];
                let operands = std::mem::replace(&mut inner.operands, entry.clone());
                block.instructions.push(Instruction::new(Op::Host(HostOp::Log(record)), operands, entry, inner.span));
            }
            block.instructions.push(inner);
        }
    };
    instruction.blocks.iter_mut().for_each(|block| block.rewrite(&mut log_in));
}

/// Ends `block` by freeing what it has logged, if anything.
pub fn clear_log(block: &mut Block, span: Span) {
    if has_host_op(std::slice::from_ref(block), uses_log) {
        block.instructions.push(Instruction::new(Op::Host(HostOp::Log(LogOp::Clear)), Vec::new(), Vec::new(), span));
    }
}
