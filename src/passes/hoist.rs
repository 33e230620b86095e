//! Loop-invariant code motion (LICM): moves copies and costly work that are the same on every iteration out of loops.
//!
//! Before:
//! ```text
//! for %n iterations {
//!     %1 = borrow %w : f32[8] @cuda(0)
//!     ...
//! ```
//! After:
//! ```text
//! %1 = borrow %w : f32[8] @cuda(0)
//! for %n iterations {
//!     ...
//! ```
//! A loop may have no iterations, so only what cannot fail moves. Views and elementwise work move only for the sake of
//! something costly: left inside, they fuse and take no memory.

use std::collections::HashSet;

use tl_runtime::host::Effect;

use super::{Pass, Settings, simplify};
use crate::ir::{Block, Cost, Function, Instruction, Op, Placement, Stage, Transfer, Value, Values};

pub const PASS: Pass = Pass { name: "hoist", run, produces: Stage::Local };

fn run(function: &mut Function, settings: &Settings) {
    hoist_from_loops(&function.values, &mut function.body);
    // Instructions that were hoisted from different loops may be equal, so CSE runs again.
    simplify::run(function, settings);
}

fn hoist_from_loops(values: &Values, block: &mut Block) {
    for mut instruction in std::mem::take(&mut block.instructions) {
        instruction.blocks.iter_mut().for_each(|inner| hoist_from_loops(values, inner));
        if instruction.op.is_loop() {
            let body = &mut instruction.blocks[0];
            let mut hoister = Hoister { values, varying: HashSet::new(), hoisted: HashSet::new() };
            hoister.find_varying(body);
            hoister.choose(body, true);
            hoister.extract(body, &mut block.instructions);
        }
        block.instructions.push(instruction);
    }
}

/// Works on one loop's body, and the branches in it.
struct Hoister<'a> {
    values: &'a Values,
    /// The values that have to be computed inside the loop.
    varying: HashSet<Value>,
    /// The values that must be available before the loop.
    hoisted: HashSet<Value>,
}

fn branches(instruction: &Instruction) -> &[Block] {
    if instruction.op.is_if() { &instruction.blocks } else { &[] }
}

impl Hoister<'_> {
    fn find_varying(&mut self, block: &Block) {
        self.varying.extend(&block.parameters);
        for instruction in &block.instructions {
            branches(instruction).iter().for_each(|branch| self.find_varying(branch));
            let uses = instruction.uses(self.values);
            if !self.is_speculatable(instruction) || uses.iter().any(|value| self.varying.contains(value)) {
                self.varying.extend(&instruction.results);
            }
        }
    }

    fn is_speculatable(&self, Instruction { op, operands, results, .. }: &Instruction) -> bool {
        // A primitive with a run-time size or position may rely on a check that comes before it.
        let is_constant = |value: &Value| self.values[*value].ty.symbols().next().is_none();
        let needs_no_check = || op.numbers().is_empty() && operands.iter().chain(results).all(is_constant);
        op.effect() == Effect::Pure && (!op.is_primitive() || needs_no_check())
    }

    fn choose(&mut self, block: &Block, runs_every_iteration: bool) {
        for instruction in block.instructions.iter().rev() {
            branches(instruction).iter().for_each(|branch| self.choose(branch, false));
            let &[result] = &instruction.results[..] else { continue };
            let gains = match instruction.op {
                Op::Transfer(Transfer::Copy | Transfer::Borrow) => {
                    runs_every_iteration || self.values.tensor(result).placement != Placement::CPU
                }
                Op::Host(_) => runs_every_iteration,
                Op::Primitive(ref op) => runs_every_iteration && op.properties().cost == Cost::Heavy,
                _ => false,
            };
            if !self.varying.contains(&result) && (gains || self.hoisted.contains(&result)) {
                self.hoisted.extend(instruction.uses(self.values).into_iter().chain([result]));
            }
        }
    }

    fn extract(&self, block: &mut Block, preheader: &mut Vec<Instruction>) {
        for mut instruction in std::mem::take(&mut block.instructions) {
            if instruction.op.is_if() {
                instruction.blocks.iter_mut().for_each(|branch| self.extract(branch, preheader));
            }
            let is_hoisted = instruction.results.iter().any(|result| self.hoisted.contains(result));
            // The program placed the tensor on the GPU for one iteration, and it may not fit there for the whole loop.
            // A borrow can be evicted.
            if is_hoisted && instruction.is_upload(self.values) {
                instruction.op = Op::Transfer(Transfer::Borrow);
            }
            if is_hoisted { &mut *preheader } else { &mut block.instructions }.push(instruction);
        }
    }
}
