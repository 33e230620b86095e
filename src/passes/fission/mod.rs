//! Loop fission of thin products on the CPU. A product that the loop's recurrence does not need in its own iteration is
//! made once for all of them, outside the loop, where it reads its other operand once and keeps the threads busy.
//!
//! Before:
//! ```text
//! %sum = for 100 iterations, carrying %zeros {
//!     %3 = contract (view %x[%i, i0, i1]), %w : f32[32, 512] @cpu
//!     ...
//!     yield (add %so_far, (contract %a, %b))
//! }
//! ```
//! After:
//! ```text
//! %all = contract (reshape %x), %w : f32[3200, 512] @cpu
//! %tape of a, %tape of b = for 100 iterations, carrying ... {
//!     %3 = view (reshape %all)[%i, i0, i1] : f32[32, 512] @cpu
//!     ...
//! }
//! %sum = add %zeros, (contract (reshape %tape of a), (reshape %tape of b))
//! ```
//! These are the inputs of a recurrent layer, and the gradients of its weights. The loop must make a constant number of
//! iterations, since that bounds the memory.

mod sequences;

use std::collections::HashMap;

use tl_kernels::{BinaryOp, DType};
use tl_runtime::device::DeviceId;
use tl_runtime::host::HostOp;
use tl_runtime::value::Constant;

use self::sequences::Sequences;
use super::{Pass, Settings, simplify};
use crate::ir::{
    Block, Builder, Control, Elementwise, Emitter, Function, Instruction, Op, Placement, Primitive, Size, Stage, Term,
    Update, Value, Window,
};

pub const PASS: Pass = Pass { name: "fission", run, produces: Stage::Local };

/// A product with more rows or more depth than this is efficient by itself.
const MAX_THIN: i64 = 64;
const MIN_ITERATIONS: i64 = 4;
/// What the new tensors around one loop may take.
const MAX_BYTES: i64 = 32 << 20;

fn run(function: &mut Function, settings: &Settings) {
    let mut constants = HashMap::new();
    function.body.walk(&mut |instruction| {
        if let Op::Host(HostOp::Constant(constant)) = &instruction.op {
            match *constant {
                Constant::Int(int) => constants.insert(instruction.results[0], int),
                Constant::Bool(bool) => constants.insert(instruction.results[0], bool.into()),
                _ => None,
            };
        }
    });
    let (mut builder, mut has_changed) = (Builder::with_values(std::mem::take(&mut function.values)), false);
    function.body.rewrite(&mut |block| {
        builder.open(Block::default());
        for instruction in std::mem::take(&mut block.instructions) {
            match iterations(&instruction, &constants) {
                Some(iterations) => has_changed |= split(&mut builder, instruction, iterations, &constants),
                None => builder.push(instruction),
            }
        }
        block.instructions = builder.close().instructions;
    });
    function.values = builder.values;
    if has_changed {
        simplify::run(function, settings);
    }
}

/// How many iterations a loop with a product is sure to make, if those are enough.
fn iterations(Instruction { op, operands, blocks, .. }: &Instruction, constants: &HashMap<Value, i64>) -> Option<i64> {
    let body = blocks.first().filter(|_| *op == Op::Control(Control::For))?;
    let has_product = body.instructions.iter().any(|inner| inner.op == Op::Primitive(Primitive::Contract));
    let never_breaks = constants.get(&body.yielded()[0]) == Some(&1);
    constants.get(&operands[0]).copied().filter(|&count| has_product && never_breaks && count >= MIN_ITERATIONS)
}

/// Adds the loop, with the products that leave it before and after. Says whether any does.
fn split(builder: &mut Builder, looping: Instruction, iterations: i64, constants: &HashMap<Value, i64>) -> bool {
    let body = looping.blocks[0].clone();
    let (sequences, uses) = (Sequences::new(&body, iterations, constants), body.use_counts());
    let mut fission = Fission { builder, sequences, uses, room: MAX_BYTES, looping, tapes: HashMap::new() };
    let hoisted =
        body.body().iter().enumerate().rev().filter_map(|(step, product)| fission.hoist(step, product)).count();
    let sums = Vec::from_iter((0..fission.looping.results.len()).filter_map(|slot| fission.sink(&body, slot)));
    let Fission { builder, looping, .. } = fission;
    builder.push(looping);
    let has_changed = hoisted > 0 || !sums.is_empty();
    sums.into_iter().flatten().for_each(|instruction| builder.push(instruction));
    has_changed
}

struct Fission<'a> {
    /// It is just before the loop.
    builder: &'a mut Builder,
    sequences: Sequences<'a>,
    uses: HashMap<Value, usize>,
    /// The bytes that are left of [`MAX_BYTES`].
    room: i64,
    looping: Instruction,
    /// The loop's result that has every iteration's value of a tensor.
    tapes: HashMap<Value, Value>,
}

impl Fission<'_> {
    /// The rows, depth and columns of a product of two matrices on the CPU.
    fn sizes(&self, Instruction { op, operands, .. }: &Instruction) -> Option<[i64; 3]> {
        let (Op::Primitive(Primitive::Contract), &[lhs, rhs]) = (op, &operands[..]) else { return None };
        let [lhs, rhs] = [lhs, rhs].map(|operand| self.builder.values.tensor(operand));
        let ([rows, depth], [_, columns], DeviceId::Cpu) = (&lhs.shape[..], &rhs.shape[..], lhs.device()) else {
            return None;
        };
        Some([rows.as_constant()?, depth.as_constant()?, columns.as_constant()?]).filter(|sizes| !sizes.contains(&0))
    }

    /// Takes the room for every iteration's value of some `stored` tensors, and for what a product's operands may copy.
    fn reserve(&mut self, stored: &[Value], product: &Instruction) -> Option<()> {
        let copied = product.operands.iter().flat_map(|&operand| self.sequences.reshapes(operand));
        let bytes =
            |tensor| self.builder.values.tensor(tensor).bytes().as_constant()?.checked_mul(self.sequences.iterations);
        let needed =
            copied.chain(stored.iter().copied()).try_fold(0, |sum: i64, tensor| sum.checked_add(bytes(tensor)?))?;
        self.room = Some(self.room - needed).filter(|&room| room >= 0)?;
        Some(())
    }

    /// Computes a product before the loop, if one operand is the same on every iteration and the other is known for all.
    fn hoist(
        &mut self,
        step: usize,
        product @ Instruction { operands, results, span, .. }: &Instruction,
    ) -> Option<()> {
        let [rows, _, columns] = self.sizes(product)?;
        let changes = |side: usize| self.sequences.changes(operands[side], &self.builder.values);
        let side = match [changes(0)?, changes(1)?] {
            [true, false] if rows <= MAX_THIN => 0,
            [false, true] if columns <= MAX_THIN => 1,
            _ => return None,
        };
        self.reserve(results, product)?;
        // With the thin operand on the right, this makes the transposed product.
        let turn: fn(Term) -> Value =
            if side == 0 { |matrix| matrix.value } else { |matrix| matrix.transposed().value };
        let emitter = Emitter::new(self.builder, *span, Placement::CPU);
        let thin = emitter.term(turn(self.sequences.all(&emitter, operands[side])));
        let shared = emitter.term(turn(self.sequences.all(&emitter, operands[1 - side]).row(&Size::ZERO)));
        let shape = [&thin.shape()[..2], &shared.shape()[1..]].concat();
        let all = contract(stacked(thin), shared).reshape(&shape).value;

        self.builder.open(Block::default());
        let emitter = Emitter::new(self.builder, *span, Placement::CPU);
        let own = turn(emitter.term(all).row(&self.looping.blocks[0].parameters[0].into()));
        self.builder.push(Instruction::new(Primitive::Reshape.into(), vec![own], results.clone(), *span));
        self.looping.blocks[0].instructions.splice(step..=step, self.builder.close().instructions);
        Some(())
    }

    /// If a carried value only adds up products, leaves it as it is. Gives what makes the sum after the loop instead.
    fn sink(&mut self, body: &Block, slot: usize) -> Option<Vec<Instruction>> {
        let (so_far, next) = (body.parameters[1 + slot], body.yielded()[1 + slot]);
        let only_for_sum =
            |value: Value| self.sequences.definition(value).filter(|_| self.uses.get(&value) == Some(&1));
        let sum = only_for_sum(next).filter(|it| it.op == Elementwise::Binary(BinaryOp::Add).into())?;
        let side = sum.operands.iter().position(|&operand| operand == so_far && self.uses[&so_far] == 1)?;
        let (mut product, mut views) = (only_for_sum(sum.operands[1 - side])?, Vec::new());
        while product.op.is_view() && product.uses(&self.builder.values).len() == 1 {
            views.push(product);
            product = only_for_sum(product.operands[0])?;
        }
        // A sum of halves is rounded at each step.
        let is_wide = matches!(self.builder.values.tensor(next).dtype, DType::F32 | DType::F64);
        self.sizes(product).filter(|&[_, depth, _]| is_wide && depth <= MAX_THIN)?;
        let taped = Vec::from_iter(product.operands.iter().copied().filter(|&operand| {
            self.sequences.changes(operand, &self.builder.values).is_none() && !self.tapes.contains_key(&operand)
        }));
        self.reserve(&taped, product)?;
        taped.into_iter().for_each(|operand| self.tape(operand, product));

        let (total, unchanged) = (self.looping.results[slot], self.builder.values.add_like(so_far));
        self.looping.results[slot] = unchanged;
        self.end().operands[1 + slot] = so_far;
        self.builder.open(Block::default());
        let emitter = Emitter::new(self.builder, product.span, Placement::CPU);
        let [lhs, rhs] = [0, 1].map(|side| match self.tapes.get(&product.operands[side]) {
            Some(&tape) => emitter.term(tape),
            None => self.sequences.all(&emitter, product.operands[side]),
        });
        let terms = contract(stacked(lhs.transposed()).transposed(), stacked(rhs)).value;
        let mut renamed = HashMap::from([(product.results[0], terms), (so_far, unchanged)]);
        let mut rest = Vec::from_iter(
            views.into_iter().rev().chain([sum]).map(|it| it.duplicate(&mut self.builder.values, &mut renamed)),
        );
        rest.last_mut()?.results = vec![total];
        Some([self.builder.close().instructions, rest].concat())
    }

    fn end(&mut self) -> &mut Instruction {
        self.looping.blocks[0].instructions.last_mut().expect("a body ends in a yield")
    }

    /// Makes the loop keep every iteration's value of an operand, as that is when `reader` reads it.
    fn tape(&mut self, operand: Value, reader: &Instruction) {
        let ty = self.builder.values.tensor(operand).clone();
        let shape = [&[self.sequences.iterations.into()], &ty.shape[..]].concat();
        let zeros = Emitter::new(self.builder, reader.span, Placement::CPU).full(0.0, ty.dtype, &shape).value;
        self.builder.values[zeros].name = Some("tape".into());
        let [carried, written, filled] = [zeros; 3].map(|like| self.builder.values.add_like(like));
        self.looping.operands.push(zeros);
        self.looping.results.push(filled);
        self.end().operands.push(written);
        let body = &mut self.looping.blocks[0];
        body.parameters.push(carried);
        let row = Update(Window::row(body.parameters[0].into(), ty.rank()));
        let step =
            body.instructions.iter().position(|it| it.results == reader.results).expect("the reader is in the body");
        body.instructions
            .insert(step, Instruction::new(row.into(), vec![carried, operand], vec![written], reader.span));
        self.tapes.insert(operand, filled);
    }
}

/// One matrix with the rows of all those in a sequence.
fn stacked<'e, 'a>(sequence: Term<'e, 'a>) -> Term<'e, 'a> {
    let shape = sequence.shape();
    sequence.reshape(&[&shape[0] * &shape[1], shape[2].clone()])
}

fn contract<'e, 'a>(lhs: Term<'e, 'a>, rhs: Term<'e, 'a>) -> Term<'e, 'a> {
    let shape = [lhs.shape().swap_remove(0), rhs.shape().swap_remove(1)];
    lhs.emitter.tensor(Primitive::Contract, &[lhs.value, rhs.value], lhs.ty().dtype, &shape)
}
