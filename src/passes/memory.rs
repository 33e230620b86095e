//! Liveness analysis and buffer reuse: ends each tensor's life at its last use, and lets kernels write over the inputs
//! that die in them.
//!
//! Before:
//! ```text
//! %2 = launch k0(%0, %1) : f32[8] @cpu
//! ```
//! After, if nothing uses `%0` again:
//! ```text
//! %2 = launch k0(move %0, %1), out0 over %0 : f32[8] @cpu
//! ```
//! Passing a tensor into a loop, out of a block or through a `reshape` shares its buffer. So whether a moved operand
//! is really the buffer's last holder is known only at run time; if it is not, the kernel gets another buffer.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use tl_kernels::Kernel;

use super::{Pass, Settings};
use crate::ir::{Block, Destination, Function, Instruction, Op, Schedule, Stage, Type, Value, Values};

pub const PASS: Pass = Pass { name: "memory", run, produces: Stage::Scheduled };

fn run(function: &mut Function, _: &Settings) {
    Planner { values: &function.values, kernels: &function.kernels }.block(&mut function.body, &[]);
}

struct Planner<'a> {
    values: &'a Values,
    kernels: &'a [Arc<Kernel>],
}

impl Planner<'_> {
    /// Releases every tensor that `block` defines, and the `inherited` ones, exactly once.
    fn block(&self, block: &mut Block, inherited: &[Value]) {
        let at_entry = [inherited, &block.parameters].concat();
        let defined = block.instructions.iter().flat_map(|instruction| &instruction.results);
        // The walk goes backwards. `unreleased` holds the tensors that this block must release, and whose last use the
        // walk has not reached yet.
        let holds_memory = |value: &Value| matches!(self.values[*value].ty, Type::Tensor(_) | Type::CacheSlot(_));
        let mut unreleased: HashSet<Value> = at_entry.iter().chain(defined).copied().filter(holds_memory).collect();
        let mut release = |values: &[Value]| -> Vec<Value> {
            BTreeSet::from_iter(values.iter().copied().filter(|value| unreleased.remove(value))).into_iter().collect()
        };
        let mut reversed: Vec<Instruction> = Vec::new();
        for mut instruction in std::mem::take(&mut block.instructions).into_iter().rev() {
            let mut freed = release(&instruction.results);
            let last_used_inside = release(&instruction.inner_operands());
            // A branch runs once at most, so it can release things itself. A loop's body cannot.
            let inherited = if instruction.op.is_if() { &last_used_inside[..] } else { &[] };
            instruction.blocks.iter_mut().for_each(|inner| self.block(inner, inherited));
            if !instruction.op.is_if() {
                freed.extend(last_used_inside);
            }
            instruction.moved = release(&instruction.operands);
            self.write_over_moved(&mut instruction);
            reversed.extend(free(freed, &instruction));
            reversed.push(instruction);
        }
        reversed.extend(reversed.last().and_then(|first| free(release(&at_entry), first)));
        block.instructions = reversed.into_iter().rev().collect();
    }

    fn write_over_moved(&self, Instruction { op, operands, results, moved, .. }: &mut Instruction) {
        let Op::Schedule(Schedule::Launch(launch)) = op else { return };
        let kernel = &self.kernels[launch.kernel];
        let count = |tensor: Value| self.values.tensor(tensor).element_count();
        for (output, &result) in results.iter().enumerate() {
            let is_taken = |input| [Destination::Over(input), Destination::Into(input)];
            let is_free = |&input: &usize| {
                moved.contains(&operands[input])
                    && !launch.destinations.iter().any(|destination| is_taken(input).contains(destination))
                    && count(operands[input]) == count(result)
                    && kernel.may_overwrite(input, output)
            };
            if launch.destinations[output] == Destination::Fresh
                && let Some(input) = (0..kernel.inputs.len()).find(is_free)
            {
                launch.destinations[output] = Destination::Over(input);
            }
        }
    }
}

fn free(tensors: Vec<Value>, beside: &Instruction) -> Option<Instruction> {
    (!tensors.is_empty()).then(|| Instruction::schedule(Schedule::Free, tensors, Vec::new(), beside.span))
}
