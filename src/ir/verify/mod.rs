//! Checks that a function is well formed. A failure is a bug in the compiler, never in the user's program.
//!
//! - Every value is defined once, before its uses and in scope; the ints in sizes count as uses.
//! - No tensor is used after it is moved or freed, and a loop moves nothing that comes from outside it.
//! - Every block ends in its only `yield`, whose types are those of the values that it feeds.
//! - Each instruction obeys its operation's type rule, in `rules`.
//! - The function holds only what its [`Stage`] allows, and each operation's tensors are where it runs.
//! - Once copies are scheduled, every read comes after the write that it needs, as `ordering` proves.
//!
//! It does not check:
//! - that a kernel is well typed and stays within its buffers, which `Plan::verify` and the executor do;
//! - the operand and result types of host operations;
//! - that run-time sizes agree across a reshape, a view or an iteration, for which the elaborator emits checks;
//! - that every element of a buffer is written before it is read;
//! - that a pass has kept the function's meaning, which is left to the random programs in `tests/random/`.

mod ordering;
mod rules;

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use super::{Block, Function, Instruction, Op, Placement, Schedule, Transfer, Type, Value};
use crate::source::Span;

/// How far a program has come. Each stage promises what those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Elaborated,
    /// Every tensor has a device.
    Placed,
    /// Every operation's operands are where it runs.
    Local,
    /// Primitives have become launches and aliases.
    Fused,
    /// Copies have become asynchronous copies, events and waits.
    Scheduled,
}

/// The stages in which an operation may appear.
fn stages(op: &Op) -> RangeInclusive<Stage> {
    use Schedule::{
        Alias, Allocate, CacheSlot, CopyAsync, CopyIntoAsync, Fetch, Free, Launch, Part, Prefetch, Record, Sync, Wait,
    };
    use Stage::{Elaborated, Fused, Local, Placed, Scheduled};
    match op {
        Op::Control(_) | Op::Host(_) | Op::Evaluate(_) | Op::Transfer(Transfer::Pin) => Elaborated..=Scheduled,
        Op::Hint(_) => Elaborated..=Elaborated,
        Op::Transfer(Transfer::Place) => Elaborated..=Placed,
        Op::Primitive(_) => Elaborated..=Local,
        Op::Transfer(Transfer::Borrow) => Placed..=Fused,
        Op::Transfer(Transfer::Copy) => Local..=Fused,
        Op::Transfer(Transfer::CopyInto) => Fused..=Fused,
        Op::Schedule(Launch(_) | Alias | Part(_) | Allocate | CacheSlot | Fetch { .. } | Prefetch) => Fused..=Scheduled,
        Op::Schedule(CopyAsync | CopyIntoAsync | Record(..) | Wait(..) | Sync(_) | Free) => Scheduled..=Scheduled,
    }
}

/// An error says which rule is broken.
type Verdict = Result<(), String>;

fn require(holds: bool, otherwise: &str) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

/// A broken rule, and the operation that breaks it.
#[derive(Debug, PartialEq)]
pub struct Violation {
    pub rule: String,
    pub span: Option<Span>,
}

impl Violation {
    fn at(instruction: &Instruction, rule: String) -> Self {
        Self { rule: format!("{rule}\n  in {:?}", instruction.op), span: Some(instruction.span) }
    }
}

/// Gives every violation that it finds.
pub fn verify(function: &Function, stage: Stage) -> Result<(), Vec<Violation>> {
    let (defined, in_scope, usable, released, violations) = Default::default();
    let mut verifier = Verifier { function, stage, defined, in_scope, usable, released, loops: 0, violations };
    verifier.block(&function.body);
    let mut violations = verifier.violations;
    // The ordering check assumes a well-formed function.
    if violations.is_empty() && stage == Stage::Scheduled {
        violations.extend(ordering::check(function).err());
    }
    if violations.is_empty() { Ok(()) } else { Err(violations) }
}

struct Verifier<'a> {
    function: &'a Function,
    stage: Stage,
    defined: HashSet<Value>,
    in_scope: HashSet<Value>,
    /// The values that have not been moved or freed, each with the number of loops around its definition.
    usable: HashMap<Value, usize>,
    /// The values that have been moved or freed, in order.
    released: Vec<Value>,
    loops: usize,
    violations: Vec<Violation>,
}

impl Verifier<'_> {
    fn define(&mut self, values: &[Value]) -> Verdict {
        for &value in values {
            require(self.defined.insert(value), "a value is defined twice")?;
            self.in_scope.insert(value);
            self.usable.insert(value, self.loops);
        }
        for &value in values {
            let ty = &self.function.values[value].ty;
            ty.symbols().try_for_each(|symbol| self.check_size(symbol))?;
            let is_unplaced = ty.as_tensor().is_some_and(|tensor| tensor.placement == Placement::Unplaced);
            require(self.stage < Stage::Placed || !is_unplaced, "a tensor is still unplaced")?;
        }
        Ok(())
    }

    fn check_size(&self, symbol: Value) -> Verdict {
        require(self.usable.contains_key(&symbol), "a size depends on a value that is not in scope")?;
        require(self.function.values[symbol].ty == Type::INT, "a size depends on a value that is not an int")
    }

    fn block(&mut self, block: &Block) {
        let end = block.instructions.iter().position(|instruction| instruction.op.is_yield());
        let ends_well = require(end == Some(block.body().len()), "a block must end in its only yield");
        if let Err(rule) = self.define(&block.parameters).and(ends_well) {
            self.violations.push(Violation { rule, span: block.instructions.last().map(|last| last.span) });
        }
        for instruction in &block.instructions {
            // The results are defined in any case, so that one mistake is not reported again at each use.
            if let Err(rule) = self.instruction(instruction).and(self.define(&instruction.results)) {
                self.violations.push(Violation::at(instruction, rule));
            }
        }
        for value in block.parameters.iter().chain(block.instructions.iter().flat_map(|i| &i.results)) {
            self.in_scope.remove(value);
            self.usable.remove(value);
        }
    }

    fn instruction(&mut self, instruction: &Instruction) -> Verdict {
        let Instruction { op, operands, blocks, moved, .. } = instruction;
        let is_usable = |value: &Value| self.usable.contains_key(value);
        require(operands.iter().chain(&op.numbers()).all(is_usable), "a value is out of scope, moved or freed")?;
        self.check_stage(instruction)?;
        rules::check(self.function, instruction)?;
        for value in if *op == Op::Schedule(Schedule::Free) { operands } else { moved } {
            require(operands.contains(value), "only an operand can be moved")?;
            require(self.usable.remove(value) == Some(self.loops), "a value would be moved more than once")?;
            self.released.push(*value);
        }
        let repeats = usize::from(!op.is_if());
        let mut released_inside = Vec::new();
        for block in blocks {
            let earlier = self.released.len();
            self.loops += repeats;
            self.block(block);
            self.loops -= repeats;
            // What one branch releases, the other may still use.
            let outer = self.released.drain(earlier..).filter(|value| self.in_scope.contains(value));
            released_inside.extend(outer.inspect(|&value| _ = self.usable.insert(value, self.loops)));
        }
        self.released.extend(released_inside.into_iter().filter(|value| self.usable.remove(value).is_some()));
        Ok(())
    }

    fn check_stage(&self, Instruction { op, operands, results, .. }: &Instruction) -> Verdict {
        require(stages(op).contains(&self.stage), "the operation does not belong to this stage")?;
        let placements = |values: &[Value]| -> Vec<Placement> {
            values.iter().filter_map(|&value| Some(self.function.values[value].ty.as_tensor()?.placement)).collect()
        };
        let site = match op {
            Op::Host(_) | Op::Transfer(Transfer::Pin) | Op::Schedule(Schedule::Part(_)) => Placement::CPU,
            Op::Schedule(Schedule::Launch(_) | Schedule::Alias) => {
                placements(results).first().copied().ok_or("a launch has no output")?
            }
            Op::Primitive(_) => placements(results).first().copied().ok_or("a primitive has no result")?,
            Op::Schedule(
                Schedule::Allocate | Schedule::Free | Schedule::CacheSlot | Schedule::Fetch { .. } | Schedule::Prefetch,
            )
            | Op::Schedule(Schedule::CopyAsync | Schedule::CopyIntoAsync)
            | Op::Schedule(Schedule::Record(..) | Schedule::Wait(..) | Schedule::Sync(_))
            | Op::Transfer(Transfer::Place | Transfer::Copy | Transfer::Borrow | Transfer::CopyInto)
            | Op::Control(_)
            | Op::Evaluate(_)
            | Op::Hint(_) => return Ok(()),
        };
        let all_there = |values: &[Value]| placements(values).iter().all(|placement| *placement == site);
        require(all_there(results), "a result is not where the operation runs")?;
        require(self.stage < Stage::Local || all_there(operands), "an operand is not where the operation runs")
    }
}

#[cfg(test)]
mod tests;
