//! Undo logs: what a branch or a loop overwrites in a buffer, so that the backward pass can put it back.
//!
//! A log is three stacks, each a vector and the int that says how much of it is in use. They hold the overwritten
//! elements, the positions of scattered rows, and the numbers that exist only inside the branch or the loop: offsets,
//! sizes, conditions and counts of iterations. So a log takes as much memory as the writes, whatever their shapes.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::host::{BinaryOp, HostOp};

use super::writes::{Change, Location, Write};
use crate::ir::{
    Block, Builder, Control, Coordinate, Emitter, Instruction, Op, Operand, Placement, Size, TensorType, Type, Value,
    Window, close_loop, open_loop,
};
use crate::source::Span;

const ELEMENTS: usize = 0;
const POSITIONS: usize = 1;
const NUMBERS: usize = 2;

/// A size for each stack.
pub type Sizes = [Size; 3];

#[derive(Clone)]
pub struct UndoLog {
    /// `None` in a log that only counts what it would hold.
    stacks: Option<[Value; 3]>,
    pub tops: Sizes,
    /// The values that the branch or the loop defines inside, and that are out of scope when it is undone.
    locals: Rc<HashSet<Value>>,
    span: Span,
}

/// The values that the instruction's blocks define.
pub fn locals(instruction: &Instruction) -> Rc<HashSet<Value>> {
    let parameters =
        |instruction: &Instruction| instruction.blocks.iter().flat_map(|it| it.parameters.clone()).collect();
    let mut locals: HashSet<Value> = parameters(instruction);
    let mut add = |inner: &Instruction| locals.extend(parameters(inner).iter().chain(&inner.results));
    instruction.blocks.iter().for_each(|block| block.walk(&mut add));
    Rc::new(locals)
}

/// The most that these writes push, if that is known before they run.
pub fn capacity(writes: &[Write], locals: &HashSet<Value>) -> Option<Sizes> {
    let of_one = |write: &Write| -> Option<Sizes> {
        let mut sizes = match &write.change {
            Change::Alias => return Some(Sizes::default()),
            Change::Overwrite(part) => {
                let positions = if let Location::Rows(_) = part.location { part.shape[0].clone() } else { Size::ZERO };
                let numbers = part.symbols().iter().filter(|symbol| locals.contains(symbol)).count();
                return Some([part.element_count(), positions, Size::from(numbers as i64)]);
            }
            Change::Branch([then, otherwise]) => {
                let (then, otherwise) = (capacity(then, locals)?, capacity(otherwise, locals)?);
                std::array::from_fn(|stack| match (&then[stack] - &otherwise[stack]).as_constant() {
                    Some(0..) => then[stack].clone(),
                    Some(_) => otherwise[stack].clone(),
                    None => &then[stack] + &otherwise[stack],
                })
            }
            Change::Loop { iterations, body, .. } => {
                let iterations = iterations.as_ref()?;
                capacity(body, locals)?.map(|size| &size * iterations)
            }
        };
        sizes[NUMBERS] = &sizes[NUMBERS] + &Size::from(1);
        Some(sizes)
    };
    let mut total = Sizes::default();
    for write in writes {
        total.iter_mut().zip(of_one(write)?).for_each(|(total, size)| *total = &*total + &size);
    }
    let varies = total.iter().flat_map(Size::symbols).any(|symbol| locals.contains(&symbol));
    (!varies).then_some(total)
}

/// The most elements that these writes overwrite, if that is known before they run.
pub fn overwritten(writes: &[Write], locals: &HashSet<Value>) -> Option<Size> {
    capacity(writes, locals).map(|sizes| sizes[ELEMENTS].clone())
}

impl UndoLog {
    /// An empty log for `buffer`. Without a capacity, it only counts.
    pub fn new(
        builder: &mut Builder,
        buffer: Value,
        capacity: Option<&Sizes>,
        locals: Rc<HashSet<Value>>,
        span: Span,
    ) -> Self {
        let TensorType { dtype, placement, .. } = *builder.values.tensor(buffer);
        let kinds = [(dtype, placement), (DType::I64, placement), (DType::I64, Placement::CPU)];
        let stacks = capacity.map(|capacity| {
            std::array::from_fn(|at| {
                let (dtype, placement) = kinds[at];
                let stack = Emitter::new(builder, span, placement).full(0.0, dtype, &capacity[at..=at]).value;
                builder.values[stack].name = Some(super::tape_name(&builder.values, buffer));
                stack
            })
        });
        Self { stacks, tops: Sizes::default(), locals, span }
    }

    /// The tops as ints, which is all that undoing changes in a log.
    pub fn emit_tops(&self, builder: &mut Builder) -> Vec<Value> {
        let emitter = Emitter::new(builder, self.span, Placement::CPU);
        self.tops.iter().map(|top| top.emit(&emitter)).collect()
    }

    pub fn set_tops(&mut self, ints: &[Value]) {
        self.tops = std::array::from_fn(|at| ints[at].into());
    }

    /// The values that a branch or a loop passes on while it records.
    fn emit_state(&self, builder: &mut Builder) -> Vec<Value> {
        self.emit_tops(builder).into_iter().chain(self.stacks.into_iter().flatten()).collect()
    }

    /// Continues with new values that are like those of `state`, and gives them.
    fn renew_state(&mut self, builder: &mut Builder, state: &[Value]) -> Vec<Value> {
        let fresh: Vec<Value> = state.iter().map(|&value| builder.values.add_like(value)).collect();
        self.set_tops(&fresh);
        self.stacks = self.stacks.map(|_| std::array::from_fn(|at| fresh[self.tops.len() + at]));
        fresh
    }

    /// Makes a branch or a loop record its `write`. The caller adds the instruction next.
    pub fn record(&mut self, builder: &mut Builder, instruction: &mut Instruction, write: &Write) {
        let state = self.emit_state(builder);
        match &write.change {
            Change::Alias => return,
            Change::Overwrite(part) => {
                self.push(builder, ELEMENTS, &part.shape, |emitter| part.read(emitter.term(write.before)).value);
                if let Location::Rows(positions) = part.location {
                    self.push(builder, POSITIONS, &part.shape[..1], |_| positions);
                }
                let locals = self.locals.clone();
                return (part.symbols().into_iter().filter(|symbol| locals.contains(symbol)))
                    .for_each(|symbol| self.push_number(builder, symbol));
            }
            Change::Branch(sides) => {
                for ((side, writes), is_first) in instruction.blocks.iter_mut().zip(sides).zip([1, 0]) {
                    self.clone().record_block(builder, side, writes, |log, builder| {
                        let is_first = builder.emit_size(&Size::from(is_first), log.span);
                        log.push_number(builder, is_first);
                        log.emit_state(builder)
                    });
                }
            }
            Change::Loop { body: writes, .. } => {
                // The count of iterations lies on top of what they have pushed. Each takes off the last one's count.
                let zero = builder.emit_size(&Size::ZERO, self.span);
                self.push_number(builder, zero);
                instruction.operands.extend(self.emit_state(builder));
                let body = &mut instruction.blocks[0];
                let count = &Size::from(body.parameters[0]) + &Size::from(1);
                body.parameters.extend(self.renew_state(builder, &state));
                self.drop_count();
                self.record_block(builder, body, writes, |log, builder| {
                    let count = builder.emit_size(&count, log.span);
                    log.push_number(builder, count);
                    log.emit_state(builder)
                });
            }
        }
        instruction.results.extend(self.renew_state(builder, &state));
    }

    /// Makes `block` record its `writes`, and also yield what `finish` gives at its end.
    fn record_block(
        &mut self,
        builder: &mut Builder,
        block: &mut Block,
        writes: &[Write],
        finish: impl FnOnce(&mut Self, &mut Builder) -> Vec<Value>,
    ) {
        let (instructions, mut writes) = (std::mem::take(&mut block.instructions), writes.iter().peekable());
        let mut finish = Some(finish);
        builder.open(std::mem::take(block));
        for mut instruction in instructions {
            if let Some(write) = writes.next_if(|write| instruction.results.contains(&write.after)) {
                self.record(builder, &mut instruction, write);
            } else if let Some(finish) = finish.take_if(|_| instruction.op.is_yield()) {
                instruction.operands.extend(finish(self, builder));
            }
            builder.push(instruction);
        }
        *block = builder.close();
    }

    /// Takes a loop's count of iterations off the log, for a caller that knows it.
    pub fn drop_count(&mut self) {
        self.tops[NUMBERS] = &self.tops[NUMBERS] - &Size::from(1);
    }

    /// Undoes `writes` in `buffer`, last first, and gives the version before them.
    pub fn undo(&mut self, builder: &mut Builder, writes: &[Write], buffer: Value) -> Value {
        writes.iter().rev().fold(buffer, |buffer, write| self.undo_one(builder, write, buffer))
    }

    fn undo_one(&mut self, builder: &mut Builder, write: &Write, buffer: Value) -> Value {
        let (span, ty) = (self.span, builder.values.tensor(write.before).clone());
        let with_tops = |log: &Self, builder: &mut Builder, buffer| [vec![buffer], log.emit_tops(builder)].concat();
        let results = match &write.change {
            Change::Alias => return Emitter::new(builder, span, ty.placement).term(buffer).reshape(&ty.shape).value,
            Change::Overwrite(part) => {
                let (mut part, locals) = (part.clone(), self.locals.clone());
                let symbols = part.symbols().into_iter().rev().filter(|symbol| locals.contains(symbol));
                let popped: HashMap<Value, Value> = symbols.map(|symbol| (symbol, self.pop_number(builder))).collect();
                part.replace_symbols(&|symbol| popped.get(&symbol).copied().unwrap_or(symbol));
                if let Location::Rows(positions) = &mut part.location {
                    *positions = self.pop(builder, POSITIONS, &part.shape[..1]);
                }
                let old = self.pop(builder, ELEMENTS, &part.shape);
                let emitter = Emitter::new(builder, span, ty.placement);
                return part.write(emitter.term(buffer), emitter.term(old)).value;
            }
            Change::Branch(sides) => {
                let was_first = self.pop_number(builder);
                let emitter = Emitter::new(builder, span, Placement::CPU);
                let operands = vec![was_first, (&Size::ZERO).emit(&emitter)];
                let condition = emitter.number(Op::Host(HostOp::Binary(BinaryOp::Ne)), operands, Type::BOOL);
                let blocks = sides.each_ref().map(|writes| {
                    let mut log = self.clone();
                    builder.open(Block::default());
                    let undone = log.undo(builder, writes, buffer);
                    let yielded = with_tops(&log, builder, undone);
                    Block::yielding(builder.close().instructions, yielded, span)
                });
                let results: Vec<Value> = blocks[0].yielded().iter().map(|&it| builder.values.add_like(it)).collect();
                let branch = Instruction::new(Op::Control(Control::If), vec![condition], results.clone(), span);
                builder.push(branch.with_blocks(blocks.into()));
                results
            }
            Change::Loop { body, .. } => {
                let iterations = self.pop_number(builder);
                let first = with_tops(self, builder, buffer);
                let parameters = open_loop(builder, &first);
                self.set_tops(&parameters[2..]);
                let undone = self.undo(builder, body, parameters[1]);
                let next = with_tops(self, builder, undone);
                close_loop(builder, [vec![iterations], first].concat(), &next, span)
            }
        };
        self.set_tops(&results[1..]);
        results[0]
    }

    /// Pushes the elements of the tensor of this shape that `make` emits.
    fn push(&mut self, builder: &mut Builder, at: usize, shape: &[Size], make: impl FnOnce(&Emitter<'_>) -> Value) {
        let count: Size = shape.iter().product();
        if let Some(stacks) = &mut self.stacks {
            let (name, placement) =
                (builder.values[stacks[at]].name.clone(), builder.values.tensor(stacks[at]).placement);
            let emitter = Emitter::new(builder, self.span, placement);
            let elements = emitter.term(make(&emitter)).reshape(std::slice::from_ref(&count));
            stacks[at] = emitter.term(stacks[at]).update(window_from(&self.tops[at]), elements).value;
            builder.values[stacks[at]].name = name;
        }
        self.tops[at] = &self.tops[at] + &count;
    }

    fn pop(&mut self, builder: &mut Builder, at: usize, shape: &[Size]) -> Value {
        let (stack, count) = (self.stacks.expect("a log that only counts is not undone")[at], shape.iter().product());
        self.tops[at] = &self.tops[at] - &count;
        let placement = builder.values.tensor(stack).placement;
        let emitter = Emitter::new(builder, self.span, placement);
        emitter.term(stack).view(window_from(&self.tops[at]), &[count]).reshape(shape).value
    }

    fn push_number(&mut self, builder: &mut Builder, int: Value) {
        let ty = TensorType { dtype: DType::I64, shape: Vec::new(), placement: Placement::CPU };
        self.push(builder, NUMBERS, &[], |emitter| emitter.as_tensor(int, &ty).value);
    }

    fn pop_number(&mut self, builder: &mut Builder) -> Value {
        let element = self.pop(builder, NUMBERS, &[]);
        builder.emit(Op::Host(HostOp::Item), vec![element], Type::INT, self.span)
    }
}

fn window_from(start: &Size) -> Window {
    Window(vec![Coordinate::slice(0, start.clone(), Size::from(1))])
}
