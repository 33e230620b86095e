//! Keeps the readers of a tensor ahead of the update that overwrites it, so that the update can be made in place.
//!
//! Views and fused work read their source only when their consumer runs. If that is after an update, the source is
//! still alive there, and the update has to copy it. So the smallest result on the way is stored before the update.

use std::collections::HashMap;

use super::space::{Position, Role, Space};
use crate::ir::{Block, Control, Instruction, Op, Primitive, Size, Value, Values, View};

/// Whether a view has exactly its source's elements in their order, so that it can share the buffer.
pub fn is_alias(values: &Values, view: &Instruction) -> bool {
    let Some(window) = view.op.view_window() else { return view.op == Op::Primitive(Primitive::Reshape) };
    let [source, result] = [view.operands[0], view.results[0]].map(|tensor| values.tensor(tensor));
    source.element_count() == result.element_count() && {
        let mut space = Space::default();
        let position = space.visit(&result.shape, Role::Outer);
        space.flat(&Position::through(window, &position.coordinates, &source.shape)) == space.flat(&position)
    }
}

/// For each alias, the tensor whose buffer it shares.
pub struct Buffers(HashMap<Value, Value>);

impl Buffers {
    pub fn new(values: &Values, body: &Block) -> Self {
        let mut buffers = Self(HashMap::new());
        body.walk(&mut |instruction| {
            if is_alias(values, instruction) {
                buffers.0.insert(instruction.results[0], buffers.owner(instruction.operands[0]));
            }
        });
        buffers
    }

    pub fn owner(&self, tensor: Value) -> Value {
        self.0.get(&tensor).copied().unwrap_or(tensor)
    }

    /// The buffers that an update writes, that a loop carries, or that either does in a branch.
    pub fn overwritten_by(&self, Instruction { op, operands, blocks, .. }: &Instruction) -> Vec<Value> {
        let targets = match op {
            Op::Primitive(op) if op.properties().updates_target => &operands[..1],
            Op::Control(Control::For | Control::While) => &operands[1..],
            Op::Control(Control::If) => {
                let inside = blocks.iter().flat_map(|branch| &branch.instructions);
                return inside.flat_map(|inner| self.overwritten_by(inner)).collect();
            }
            _ => &[],
        };
        targets.iter().map(|&target| self.owner(target)).collect()
    }

    /// The step of the last use of each buffer.
    fn last_uses(&self, instructions: &[Instruction]) -> HashMap<Value, usize> {
        let uses =
            instructions.iter().enumerate().flat_map(|(step, user)| user.all_operands().map(move |it| (it, step)));
        uses.map(|(operand, step)| (self.owner(operand), step)).collect()
    }

    /// The step of the last use of each buffer or of a view of it.
    fn last_reads(&self, instructions: &[Instruction]) -> HashMap<Value, usize> {
        let mut last_reads = self.last_uses(instructions);
        for view in instructions.iter().rev().filter(|instruction| instruction.op.is_view()) {
            if let Some(&step) = last_reads.get(&view.results[0]) {
                last_reads.entry(self.owner(view.operands[0])).and_modify(|last| *last = step.max(*last));
            }
        }
        last_reads
    }

    /// Where the target of an update, or a view of it, is read later, moves the update to just before the first step
    /// that needs its result. The readers that it passes then need neither a copy nor a kernel of their own.
    pub fn delay_updates(&self, block: &mut Block) {
        let (instructions, mut first_uses) = (&block.instructions, HashMap::new());
        let (last_reads, last_uses) = (self.last_reads(instructions), self.last_uses(instructions));
        let mut places: Vec<(usize, bool)> = (0..instructions.len()).map(|step| (step, false)).collect();
        for (step, instruction) in instructions.iter().enumerate().rev() {
            if instruction.op.as_primitive().is_some_and(|op| op.properties().updates_target) {
                let target = self.owner(instruction.operands[0]);
                let first_use = first_uses.get(&instruction.results[0]).copied().unwrap_or(step);
                let last_use = last_uses[&target];
                let is_copied_anyway = last_use >= first_use
                    || last_use > step && self.overwritten_by(&instructions[last_use]).contains(&target);
                if last_reads[&target] > step && !is_copied_anyway {
                    places[step] = (first_use - 1, true);
                }
            }
            first_uses.extend(instruction.all_operands().map(|operand| (operand, step)));
        }
        let mut placed: Vec<_> = places.into_iter().zip(block.instructions.drain(..)).collect();
        placed.sort_by_key(|(place, _)| *place);
        block.instructions.extend(placed.into_iter().map(|(_, instruction)| instruction));
    }

    /// For each result that is cheaper to store than its source is to copy, the last step at which it may be computed.
    pub fn deadlines(&self, values: &Values, instructions: &[Instruction]) -> HashMap<Value, usize> {
        let last_uses = self.last_uses(instructions);
        let mut overwritten_at = HashMap::new();
        for (step, instruction) in instructions.iter().enumerate() {
            // A buffer that is used again later is copied in any case.
            let dying = self.overwritten_by(instruction).into_iter().filter(|it| last_uses.get(it) == Some(&step));
            overwritten_at.extend(dying.map(|buffer| (buffer, step)));
        }
        let (mut deadlines, mut lazy_reads) = (HashMap::new(), HashMap::<Value, LazyRead>::new());
        for (step, Instruction { op, operands, results, .. }) in instructions.iter().enumerate() {
            let Some(primitive) = op.as_primitive() else { continue };
            let direct = operands.iter().filter(|&&operand| values.is_tensor(operand)).filter_map(|&operand| {
                let deadline = *overwritten_at.get(&self.owner(operand))?;
                Some(LazyRead { deadline, cheapest: values.tensor(operand).element_count(), is_whole: true })
            });
            let inherited = operands.iter().filter_map(|operand| lazy_reads.get(operand).cloned());
            let (bound, unbound): (Vec<_>, Vec<_>) = direct
                .chain(inherited)
                .filter(|read| read.deadline > step)
                .map(|read| read.through(primitive, &values.tensor(results[0]).shape))
                .partition(|(_, is_cheapest)| *is_cheapest);
            deadlines.extend(bound.iter().map(|(read, _)| read.deadline).min().map(|step| (results[0], step)));
            if op.is_view() || matches!(primitive, Primitive::Map(_)) {
                let earliest = bound.into_iter().chain(unbound).map(|(read, _)| read).min_by_key(|read| read.deadline);
                lazy_reads.extend(earliest.map(|read| (results[0], read)));
            }
        }
        deadlines
    }
}

/// A chain of views and elementwise work that starts at a tensor which is about to be overwritten.
#[derive(Clone)]
struct LazyRead {
    deadline: usize,
    /// The element count of the smallest tensor in the chain.
    cheapest: Size,
    /// Whether the chain has only rearranged the tensor so far.
    is_whole: bool,
}

impl LazyRead {
    /// Extends the chain by a result of this shape. Also says whether that result is the best one to store so far.
    fn through(self, primitive: &Primitive, shape: &[Size]) -> (Self, bool) {
        let count: Size = shape.iter().product();
        let may_shrink = (&count - &self.cheapest).terms().any(|(_, coefficient)| coefficient < 0);
        let is_cheapest = match primitive {
            Primitive::View(View(window)) if window.may_repeat(shape) => {
                return (Self { is_whole: false, ..self }, false);
            }
            Primitive::View(_) => may_shrink,
            Primitive::Reshape => false,
            Primitive::Map(_) => self.is_whole,
            _ => self.is_whole || may_shrink,
        };
        (if is_cheapest { Self { cheapest: count, is_whole: false, ..self } } else { self }, is_cheapest)
    }
}
