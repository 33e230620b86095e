//! Finds the *writes* in a block: the instructions that make the next *version* of a buffer from the one before.
//!
//! A write is an update, a scatter, or a branch or a loop around those. It runs in place, so a backward pass that kept
//! an earlier version would force a copy of the whole buffer. It undoes the write instead.

use std::collections::{BTreeSet, HashSet};

use tl_kernels::Routine;

use super::activity::Activity;
use crate::ir::{Block, Control, Instruction, Op, Primitive, Size, Term, Transfer, Update, Value, Values, Window};

pub struct Write {
    /// Which of its instruction's results it makes.
    pub slot: usize,
    pub before: Value,
    pub after: Value,
    pub change: Change,
}

pub enum Change {
    /// The elements stay as they are, perhaps in another shape.
    Alias,
    Overwrite(Part),
    Branch([Vec<Write>; 2]),
    /// The number of iterations is `None` if the loop may break.
    Loop {
        iterations: Option<Size>,
        carried: Value,
        body: Vec<Write>,
    },
}

/// The elements that one primitive overwrites.
#[derive(Clone)]
pub struct Part {
    pub shape: Vec<Size>,
    pub location: Location,
}

#[derive(Clone)]
pub enum Location {
    Window(Window),
    /// The rows of a matrix at the positions that this tensor holds.
    Rows(Value),
}

impl Write {
    /// The write that makes the instruction's result at `slot`, if that is one.
    pub fn of(values: &Values, activity: &Activity, instruction: &Instruction, slot: usize) -> Option<Self> {
        let Instruction { op, operands, results, blocks, .. } = instruction;
        let (after, result) = (results[slot], values[results[slot]].ty.as_tensor()?);
        let overwrite = |shape: &[Size], location| Change::Overwrite(Part { shape: shape.to_vec(), location });
        let (before, change) = match op {
            Op::Primitive(Primitive::Reshape) | Op::Transfer(Transfer::Place) => (operands[0], Change::Alias),
            Op::Primitive(Primitive::Update(Update(window))) => {
                let shape = &values.tensor(operands[1]).shape;
                // An update that overlaps may be a surrogate, which cannot run.
                if window.may_overlap(shape) {
                    return None;
                }
                (operands[0], overwrite(shape, Location::Window(window.clone())))
            }
            Op::Primitive(Primitive::Routine(Routine::Scatter(_))) => {
                (operands[0], overwrite(&values.tensor(operands[2]).shape, Location::Rows(operands[1])))
            }
            Op::Control(Control::If) => {
                let side = |side: &Block| chain(values, activity, side, side.yielded()[slot]);
                let ((first, then), (other, otherwise)) = (side(&blocks[0])?, side(&blocks[1])?);
                (first == other).then_some((first, Change::Branch([then, otherwise])))?
            }
            Op::Control(Control::For) => {
                let (carried, body) = chain(values, activity, &blocks[0], blocks[0].yielded()[slot + 1])?;
                let iterations = (!activity.may_break(&blocks[0])).then(|| activity.size_of(operands[0]));
                let change = Change::Loop { iterations, carried, body };
                (carried == instruction.carried()[slot]).then_some((operands[slot + 1], change))?
            }
            _ => return None,
        };
        // Each version's type must make sense wherever the first one's does.
        let [old, new] = [before, after].map(|version| BTreeSet::from_iter(values[version].ty.symbols()));
        (old == new && values.tensor(before).placement == result.placement).then_some(Self {
            slot,
            before,
            after,
            change,
        })
    }

    /// Whether a version that exists only inside its branch or loop is among `reads`.
    pub fn is_read_inside(&self, reads: &HashSet<Value>) -> bool {
        let any = |writes: &[Write]| writes.iter().any(|it| reads.contains(&it.after) || it.is_read_inside(reads));
        match &self.change {
            Change::Alias | Change::Overwrite(_) => false,
            Change::Branch(sides) => sides.iter().any(|side| any(side)),
            Change::Loop { carried, body, .. } => reads.contains(carried) || any(body),
        }
    }
}

/// The value from outside that `last` is a version of, and the writes that lead from it to `last`. It is `None` if the
/// block makes the buffer in another way.
fn chain(values: &Values, activity: &Activity, block: &Block, last: Value) -> Option<(Value, Vec<Write>)> {
    let (mut first, mut writes) = (last, Vec::new());
    for instruction in block.body().iter().rev() {
        if let Some(slot) = instruction.results.iter().position(|&result| result == first) {
            let write = Write::of(values, activity, instruction, slot)?;
            first = write.before;
            writes.push(write);
        }
    }
    writes.reverse();
    Some((first, writes))
}

/// Adds the values whose elements the instructions use. Writing to a buffer or passing it on does not count.
pub fn add_reads(instructions: &[Instruction], reads: &mut HashSet<Value>) {
    for Instruction { op, operands, results, blocks, .. } in instructions.iter().rev() {
        match op {
            Op::Control(_) => blocks.iter().for_each(|block| add_reads(&block.instructions, reads)),
            Op::Primitive(Primitive::Reshape) | Op::Transfer(Transfer::Place) if !reads.contains(&results[0]) => {}
            Op::Primitive(primitive) if primitive.properties().updates_target => reads.extend(&operands[1..]),
            _ => reads.extend(operands),
        }
    }
}

impl Part {
    pub fn element_count(&self) -> Size {
        self.shape.iter().product()
    }

    /// The run-time ints that it depends on.
    pub fn symbols(&self) -> BTreeSet<Value> {
        let mut symbols: BTreeSet<Value> = self.shape.iter().flat_map(Size::symbols).collect();
        if let Location::Window(window) = &self.location {
            symbols.extend(window.symbols());
        }
        symbols
    }

    pub fn replace_symbols(&mut self, replacement: &impl Fn(Value) -> Value) {
        self.shape.iter_mut().for_each(|size| size.replace_symbols(replacement));
        if let Location::Window(window) = &mut self.location {
            window.replace_symbols(replacement);
        }
    }

    pub fn read<'e, 'a>(&self, buffer: Term<'e, 'a>) -> Term<'e, 'a> {
        match &self.location {
            Location::Window(window) => buffer.view(window.clone(), &self.shape),
            Location::Rows(positions) => {
                // A scatter skips the positions that are outside, so any row will do for those.
                let positions = buffer.emitter.term(*positions);
                buffer.rows_at(positions.only_if(positions.is_position_in(&buffer.shape()[0]), 0.0))
            }
        }
    }

    pub fn write<'e, 'a>(&self, buffer: Term<'e, 'a>, elements: Term<'e, 'a>) -> Term<'e, 'a> {
        match &self.location {
            Location::Window(window) => buffer.update(window.clone(), elements),
            Location::Rows(positions) => buffer.scatter(false, buffer.emitter.term(*positions), elements),
        }
    }
}
