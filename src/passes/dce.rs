//! Dead-code elimination (DCE), by liveness analysis: removes the work, and the carried values, that no result or
//! effect depends on.

use std::collections::BTreeSet;

use tl_runtime::host::{Effect, HostOp};

use crate::ir::{Block, Control, Function, Instruction, Op, Schedule, Value, Values};

pub fn remove(function: &mut Function) {
    remove_all_but(function, |op| op.effect() == Effect::Writes);
}

/// A kernel that reads a fill or a broadcast does not need the index that the program gave, but that must still be in
/// range.
pub fn remove_after_fusion(function: &mut Function) {
    remove_all_but(function, |op| op.effect() == Effect::Writes || *op == Op::Host(HostOp::Index));
}

fn remove_all_but(function: &mut Function, has_effect: fn(&Op) -> bool) {
    let (values, live) = (&function.values, vec![false; function.values.len()]);
    let mut liveness = Liveness { values, has_effect, live, has_changed: true };
    function.body.yielded().iter().for_each(|&result| liveness.mark(result));
    // One backward walk is not enough for a value that matters only on a later iteration.
    while std::mem::take(&mut liveness.has_changed) {
        liveness.mark_block(&function.body);
    }
    liveness.sweep(&mut function.body);
}

/// Drops the kernels that nothing launches, and keeps the order of the others.
pub fn remove_kernels(function: &mut Function) {
    let mut launched = BTreeSet::new();
    function.body.walk(&mut |instruction| {
        if let Op::Schedule(Schedule::Launch(launch)) = &instruction.op {
            launched.insert(launch.kernel);
        }
    });
    let launched = Vec::from_iter(launched);
    function.kernels = launched.iter().map(|&kernel| function.kernels[kernel].clone()).collect();
    function.body.rewrite(&mut |block| {
        for instruction in &mut block.instructions {
            if let Op::Schedule(Schedule::Launch(launch)) = &mut instruction.op {
                launch.kernel = launched.partition_point(|&kernel| kernel < launch.kernel);
            }
        }
    });
}

struct Liveness<'a> {
    values: &'a Values,
    has_effect: fn(&Op) -> bool,
    live: Vec<bool>,
    has_changed: bool,
}

impl Liveness<'_> {
    fn is_live(&self, value: &Value) -> bool {
        self.live[value.index()]
    }

    fn mark(&mut self, value: Value) {
        if !std::mem::replace(&mut self.live[value.index()], true) {
            self.has_changed = true;
            self.values[value].ty.symbols().for_each(|symbol| self.mark(symbol));
        }
    }

    /// Says whether the block has an effect.
    fn mark_block(&mut self, block: &Block) -> bool {
        let mut block_has_effect = false;
        for instruction in block.instructions.iter().rev().filter(|instruction| !instruction.op.is_yield()) {
            let is_used = instruction.results.iter().any(|result| self.is_live(result));
            self.mark_passed_on(instruction);
            let mut has_effect = (self.has_effect)(&instruction.op);
            for inner in &instruction.blocks {
                has_effect |= self.mark_block(inner);
            }
            if is_used || has_effect {
                self.mark_needs(instruction);
            }
            block_has_effect |= has_effect;
        }
        block_has_effect
    }

    /// Marks what a branch or a loop passes on for the results and parameters that are live.
    fn mark_passed_on(&mut self, instruction: &Instruction) {
        for (position, result) in instruction.results.iter().enumerate() {
            let mut together = vec![*result];
            match (&instruction.op, &instruction.blocks[..]) {
                (Op::Control(Control::If), branches) => {
                    together.extend(branches.iter().map(|branch| branch.yielded()[position]))
                }
                (Op::Control(Control::For | Control::While), [body]) => {
                    let carried = instruction.carried()[position];
                    if self.is_live(&carried) {
                        self.mark(*result);
                    }
                    together.extend([carried, instruction.operands[position + 1], body.yielded()[position + 1]]);
                }
                _ => return,
            }
            if self.is_live(result) {
                together.into_iter().for_each(|value| self.mark(value));
            }
        }
    }

    /// Marks what an instruction needs in order to run at all.
    fn mark_needs(&mut self, Instruction { op, operands, results, blocks, .. }: &Instruction) {
        let needs = match op {
            Op::Control(Control::If) => vec![operands[0]],
            Op::Control(Control::For | Control::While) => vec![operands[0], blocks[0].yielded()[0]],
            Op::Control(Control::Timed) | Op::Schedule(Schedule::Fetch { .. } | Schedule::Prefetch) => {
                [operands, blocks[0].yielded()].concat()
            }
            Op::Schedule(
                Schedule::Launch(_) | Schedule::Alias | Schedule::Part(_) | Schedule::Allocate | Schedule::Free,
            )
            | Op::Schedule(Schedule::CacheSlot | Schedule::CopyAsync | Schedule::CopyIntoAsync)
            | Op::Schedule(Schedule::Record(..) | Schedule::Wait(..) | Schedule::Sync(_))
            | Op::Control(Control::Yield)
            | Op::Primitive(_)
            | Op::Host(_)
            | Op::Evaluate(_)
            | Op::Transfer(_)
            | Op::Hint(_) => [&operands[..], &op.numbers(), results].concat(),
        };
        needs.into_iter().for_each(|value| self.mark(value));
    }

    /// Says whether the block has an effect.
    fn sweep(&self, block: &mut Block) -> bool {
        let mut block_has_effect = false;
        block.instructions.retain_mut(|instruction| {
            let mut has_effect = (self.has_effect)(&instruction.op);
            for inner in &mut instruction.blocks {
                has_effect |= self.sweep(inner);
            }
            if matches!(instruction.op, Op::Control(Control::If | Control::For | Control::While)) {
                let is_live: Vec<bool> = instruction.results.iter().map(|result| self.is_live(result)).collect();
                instruction.retain_results(&is_live);
            }
            block_has_effect |= has_effect && !instruction.op.is_yield();
            has_effect || instruction.results.iter().any(|result| self.is_live(result))
        });
        block_has_effect
    }
}
