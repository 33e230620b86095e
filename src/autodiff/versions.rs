//! Gives the backward pass of a block the earlier versions of its buffers, by undoing the writes as it passes them.
//!
//! Before, where the backward pass of `%2` needs `%1`:
//! ```text
//! %1 = view %0[i0] : f32[%n]
//! %2 = mul %1, %1 : f32[%n]
//! %4 = update %0[%n] with %3 : f32[64]
//! ```
//! After:
//! ```text
//! %5 = view %0[%n] : f32[]
//! %4 = update %0[%n] with %3 : f32[64]
//! ...
//! %6 = update %4[%n] with %5 : f32[64]      # the backward pass uses this for %0,
//! %7 = view %6[i0] : f32[%n]                # and this for %1
//! ```
//! A restored version equals the original, so either may be used, and only the cost differs.

use std::collections::{HashMap, HashSet};

use super::Differentiator;
use super::remat::{HostState, Remat};
use super::undo_log::{UndoLog, capacity, locals, overwritten};
use super::writes::{Change, Write, add_reads};
use crate::ir::{Block, Instruction, Op, Size, Transfer, Value};
use crate::source::Span;

/// A write that the backward pass undoes, and what the forward pass has saved for that.
pub struct Undo {
    pub write: Write,
    pub saved: Saved,
}

#[derive(Clone)]
pub enum Saved {
    Nothing,
    Elements(Value),
    Log(UndoLog),
}

/// The state of one block's backward pass.
#[derive(Default)]
pub struct Versions {
    /// The replacement of each version that has been restored, and how many elements that took, if it is a constant.
    restored: HashMap<Value, (Value, Option<i64>)>,
    /// The operation and the source of each view that the block makes.
    views: HashMap<Value, (Op, Value)>,
}

impl Versions {
    pub fn note_view(&mut self, Instruction { op, operands, results, .. }: &Instruction) {
        if op.is_view() || *op == Op::Transfer(Transfer::Place) {
            self.views.insert(results[0], (op.clone(), operands[0]));
        }
    }

    /// The restored `version`, or else the original.
    pub fn get(&self, version: Value) -> Value {
        self.restored.get(&version).map_or(version, |(restored, _)| *restored)
    }

    pub fn set(&mut self, version: Value, restored: Value) {
        self.restored.entry(version).or_insert((restored, None)).0 = restored;
    }
}

impl Differentiator<'_> {
    /// The writes to undo, for each instruction. `lent` are the buffers from outside that the caller wants back.
    pub(super) fn writes_to_undo(&self, block: &Block, lent: &[Value]) -> Vec<Vec<Write>> {
        let (values, mut reads) = (&self.builder.values, HashSet::new());
        add_reads(&block.instructions, &mut reads);
        // A write is undone if the backward pass may need a version before it.
        let (mut wanted, mut must_return) = (HashSet::new(), HashSet::<Value>::from_iter(lent.iter().copied()));
        let mut all: Vec<Vec<Write>> = Vec::new();
        for instruction in &block.instructions {
            let writes =
                (0..instruction.results.len()).filter_map(|at| Write::of(values, &self.activity, instruction, at));
            let is_undone = |write: &Write| {
                let (is_lent, is_loop) = (must_return.contains(&write.before), instruction.op.is_loop());
                let is_wanted = is_lent || wanted.contains(&write.before) || is_loop && write.is_read_inside(&reads);
                is_wanted && (is_lent || instruction.blocks.is_empty() || self.is_differentiated(instruction))
            };
            let writes: Vec<Write> =
                writes.filter(is_undone).filter(|it| !self.replaces_most(instruction, it)).collect();
            for write in &writes {
                if must_return.contains(&write.before) { &mut must_return } else { &mut wanted }.insert(write.after);
            }
            wanted.extend(instruction.results.iter().filter(|result| reads.contains(result)));
            all.push(writes);
        }
        // If nothing reads what a write makes, it is dead code in a rematerialized block, and changes nothing.
        let mut is_live = HashSet::new();
        for writes in all.iter_mut().rev() {
            writes.retain(|it| is_live.contains(&it.after) || reads.contains(&it.after) || it.is_read_inside(&reads));
            is_live.extend(writes.iter().map(|write| write.before));
        }
        all
    }

    /// Whether a primitive, or each iteration of a loop, overwrites so much that a copy of the buffer costs no more.
    fn replaces_most(&self, instruction: &Instruction, write: &Write) -> bool {
        let count = match &write.change {
            Change::Alias | Change::Branch(_) => None,
            Change::Overwrite(part) => Some(part.element_count()),
            Change::Loop { body, .. } => overwritten(body, &locals(instruction)),
        };
        let whole = self.builder.values.tensor(write.after).element_count();
        count.and_then(|count| (&count - &whole).as_constant()).is_some_and(|excess| excess >= 0)
    }

    /// Saves what a primitive is about to overwrite.
    pub(super) fn save_overwritten(&mut self, write: Write, span: Span) -> Undo {
        let Change::Overwrite(part) = &write.change else { return Undo { write, saved: Saved::Nothing } };
        let emitter = self.emitter(span, self.builder.values.tensor(write.before).placement);
        let saved = Saved::Elements(part.read(emitter.term(write.before)).value);
        Undo { write, saved }
    }

    /// Gives the branch or the loop to add in place of `instruction`, with an empty log for each of its `writes`.
    ///
    /// If it is not known how long the logs or a loop's tapes must be, the instruction first runs once to count. A loop
    /// that can break may stop far short of its bound, so its bound will not do. Dead-code elimination leaves of that
    /// run only the effects and the work that the counts depend on.
    pub(super) fn measure(&mut self, instruction: &Instruction, writes: &[Write]) -> (Instruction, Vec<UndoLog>) {
        let (span, inside) = (instruction.span, locals(instruction));
        let may_break = instruction.op.is_loop() && self.activity.may_break(&instruction.blocks[0]);
        let known: Option<Vec<_>> = writes.iter().map(|write| capacity(std::slice::from_ref(write), &inside)).collect();
        let (instruction, capacities) = match known.filter(|_| !may_break) {
            Some(capacities) => (instruction.clone(), capacities),
            None => {
                let (mut first, state) = (instruction.clone(), HostState::save(self.builder, instruction));
                let mut again =
                    Remat::default().instruction(&mut self.builder.values, instruction).expect("it is no effect");
                let count = |write: &Write| {
                    let mut log = UndoLog::new(self.builder, write.after, None, inside.clone(), span);
                    log.record(self.builder, &mut first, write);
                    log.tops
                };
                let capacities = writes.iter().map(count).collect();
                // If both runs wrote to the buffers, one would need copies. So the results come from the second.
                if !writes.is_empty() {
                    first.results[..again.results.len()].swap_with_slice(&mut again.results);
                }
                if may_break {
                    again.operands[0] = self.push_counting(first);
                } else {
                    self.builder.push(first);
                }
                state.restore(self.builder, span);
                (again, capacities)
            }
        };
        let inside = locals(&instruction);
        let logs = writes.iter().zip(&capacities);
        let logs = logs.map(|(write, size)| UndoLog::new(self.builder, write.after, Some(size), inside.clone(), span));
        (instruction, logs.collect())
    }

    /// Makes the instruction that [`Self::measure`] gave fill its logs.
    pub(super) fn record(&mut self, measured: &mut Instruction, writes: &[Write], logs: Vec<UndoLog>) -> Vec<Undo> {
        let record = |(original, mut log): (&Write, UndoLog)| {
            let write = Write::of(&self.builder.values, &self.activity, measured, original.slot);
            let write = write.expect("a copy of an instruction makes the same writes");
            log.record(self.builder, measured, &write);
            Undo { write, saved: Saved::Log(log) }
        };
        writes.iter().zip(logs).map(record).collect()
    }

    /// Adds a branch or a loop that logs its `writes`.
    pub(super) fn push_logging(&mut self, instruction: &Instruction, writes: &[Write]) -> Vec<Undo> {
        let (mut measured, logs) = self.measure(instruction, writes);
        let undos = self.record(&mut measured, writes, logs);
        self.builder.push(measured);
        undos
    }

    /// Restores the versions before these writes.
    pub(super) fn undo(&mut self, undos: &[Undo], versions: &mut Versions, span: Span) {
        for Undo { write, saved } in undos {
            let (after, ty) = (versions.get(write.after), self.builder.values.tensor(write.before).clone());
            let entry = match (saved, &write.change) {
                (Saved::Log(log), _) => (log.clone().undo(self.builder, std::slice::from_ref(write), after), None),
                (Saved::Elements(old), Change::Overwrite(part)) => {
                    let emitter = self.emitter(span, ty.placement);
                    (part.write(emitter.term(after), emitter.term(*old)).value, part.element_count().as_constant())
                }
                _ => {
                    let Some(&(_, count)) = versions.restored.get(&write.after) else { continue };
                    (self.emitter(span, ty.placement).term(after).reshape(&ty.shape).value, count)
                }
            };
            versions.restored.insert(write.before, entry);
        }
    }

    /// What the backward pass reads for `value`: its restored version, or the same view of one, or else itself.
    pub(super) fn restored(&mut self, value: Value, versions: &Versions, span: Span) -> Value {
        if versions.restored.is_empty() {
            return value;
        }
        let (mut views, mut source) = (Vec::new(), value);
        let (buffer, overwritten) = loop {
            if let Some(&restored) = versions.restored.get(&source) {
                break restored;
            }
            let Some((op, next)) = versions.views.get(&source) else { return value };
            views.push((op, self.builder.values.tensor(source).clone()));
            source = *next;
        };
        // A part that is no larger than the write is cheaper to keep than to restore.
        let whole = self.builder.values.tensor(source).element_count();
        let is_small = |count: Size| {
            count != whole && count.as_constant().is_some_and(|count| overwritten.is_none_or(|limit| count <= limit))
        };
        if views.iter().any(|(_, ty)| is_small(ty.element_count())) {
            return value;
        }
        views.into_iter().rev().fold(buffer, |source, (op, ty)| {
            let view = self.emitter(span, ty.placement).tensor(op.clone(), &[source], ty.dtype, &ty.shape).value;
            self.activity.views.extend(op.view_window().map(|window| (view, (source, window.clone()))));
            view
        })
    }

    /// The replacements of the tensors from outside that an instruction's blocks use.
    pub(super) fn restored_captures(
        &mut self,
        instruction: &Instruction,
        versions: &Versions,
    ) -> HashMap<Value, Value> {
        let mut replacements = HashMap::new();
        for operand in instruction.inner_operands() {
            replacements.entry(operand).or_insert_with(|| self.restored(operand, versions, instruction.span));
        }
        replacements.retain(|original, restored| original != restored);
        replacements
    }
}
