//! Common-subexpression elimination (CSE) and dead-code elimination (DCE): shares equal operations, and drops those
//! that change nothing or that nothing uses.
//!
//! Before:
//! ```text
//! %1 = reshape %0 : f32[8]
//! %2 = exp %1 : f32[8]
//! %3 = exp %0 : f32[8]          # %0 is f32[8]
//! %4 = add %2, %3 : f32[8]
//! ```
//! After:
//! ```text
//! %1 = exp %0 : f32[8]
//! %2 = add %1, %1 : f32[8]
//! ```
//! Arithmetic identities are left to fusion, which sees through views and broadcast constants.

use std::collections::HashMap;

use tl_runtime::host::Effect;

use super::{Pass, Settings, dce};
use crate::ir::{
    Block, Control, Elementwise, Function, Instruction, Op, Primitive, Stage, Type, Update, Value, Values, View, Window,
};

pub const PASS: Pass = Pass { name: "simplify", run, produces: Stage::Local };

pub fn run(function: &mut Function, _: &Settings) {
    let (replacements, reshaped, widened, available) = Default::default();
    Simplifier { values: &mut function.values, replacements, reshaped, widened, available }.block(&mut function.body);
    dce::remove(function);
}

/// An operation, its operands, and its result's type and generation.
type Key = (Op, Vec<Value>, Type, u32);

struct Simplifier<'a> {
    values: &'a mut Values,
    replacements: HashMap<Value, Value>,
    /// The source of each reshape.
    reshaped: HashMap<Value, Value>,
    /// The source of each cast from one float dtype to a wider one.
    widened: HashMap<Value, Value>,
    /// The available expressions: the results in scope that a later equal instruction may reuse.
    available: HashMap<Key, Value>,
}

impl Simplifier<'_> {
    fn block(&mut self, block: &mut Block) {
        let mut added = Vec::new();
        block.instructions.retain_mut(|instruction| {
            let replacements = &self.replacements;
            instruction.replace_uses(self.values, &|value| replacements.get(&value).copied().unwrap_or(value));
            self.nested_blocks(instruction);
            self.merge_reshapes(instruction);
            self.merge_casts(instruction);
            let Some(equal) =
                self.identity_operand(instruction).or_else(|| self.common_subexpression(instruction, &mut added))
            else {
                return true;
            };
            self.replace(instruction.results[0], equal);
            false
        });
        for key in &added {
            self.available.remove(key);
        }
    }

    fn replace(&mut self, value: Value, equal: Value) {
        self.values.share_name(value, equal);
        self.replacements.insert(value, equal);
    }

    fn nested_blocks(&mut self, instruction: &mut Instruction) {
        if instruction.op.is_loop() {
            self.stop_carrying_constants(instruction);
        }
        // Timed work must not reuse results from outside.
        let hidden = (instruction.op == Op::Control(Control::Timed)).then(|| std::mem::take(&mut self.available));
        instruction.blocks.iter_mut().for_each(|block| self.block(block));
        if let Some(available) = hidden {
            self.available = available;
        }
    }

    /// A value that a loop passes on untouched is the one that it started with.
    fn stop_carrying_constants(&mut self, instruction: &Instruction) {
        let (carried, next) = (instruction.carried(), &instruction.blocks[0].yielded()[1..]);
        for (position, &parameter) in carried.iter().enumerate() {
            let (first, last) = (instruction.operands[position + 1], instruction.results[position]);
            let is_size = || carried.iter().any(|&other| self.values[other].ty.symbols().any(|s| s == parameter));
            if next[position] == parameter && self.values[first].ty == self.values[parameter].ty && !is_size() {
                self.replace(parameter, first);
                self.replace(last, first);
            }
        }
    }

    fn merge_reshapes(&mut self, Instruction { op, operands, results, .. }: &mut Instruction) {
        if *op == Op::Primitive(Primitive::Reshape) {
            operands[0] = self.reshaped.get(&operands[0]).copied().unwrap_or(operands[0]);
            self.reshaped.insert(results[0], operands[0]);
        }
    }

    /// Widening a float is exact, so a cast back to its dtype gives the original.
    fn merge_casts(&mut self, Instruction { op, operands, results, .. }: &mut Instruction) {
        if *op != Elementwise::Cast.into() || !self.values.is_tensor(operands[0]) {
            return;
        }
        let [from, to] = [operands[0], results[0]].map(|tensor| self.values.tensor(tensor));
        match self.widened.get(&operands[0]) {
            Some(&original) if self.values.tensor(original) == to => operands[0] = original,
            _ if from.dtype.is_float() && to.dtype.is_float() && from.dtype.bytes() < to.dtype.bytes() => {
                self.widened.insert(results[0], operands[0]);
            }
            _ => {}
        }
    }

    /// The operand that the result is sure to equal.
    fn identity_operand(&self, Instruction { op, operands, results, .. }: &Instruction) -> Option<Value> {
        let result = self.values[*results.first()?].ty.as_tensor()?;
        let is_whole = |window: &Window| *window == Window::identity(result.rank());
        let operand = match op.as_primitive()? {
            Primitive::Reshape | Primitive::Map(Elementwise::Cast) => operands[0],
            Primitive::View(View(window)) if is_whole(window) => operands[0],
            Primitive::Update(Update(window)) if is_whole(window) => operands[1],
            _ => return None,
        };
        (self.values.tensor(operand) == result).then_some(operand)
    }

    /// The result of an equal instruction in scope. If there is none, this instruction's result is recorded as
    /// available.
    fn common_subexpression(&mut self, instruction: &Instruction, added: &mut Vec<Key>) -> Option<Value> {
        let &[result] = &instruction.results[..] else { return None };
        // Two tensors of zeros are usually about to be updated apart, and filling one costs no more than copying it.
        if instruction.op.effect() > Effect::MayFail || instruction.op == Op::Primitive(Primitive::Fill) {
            return None;
        }
        let info = &self.values[result];
        let key = (instruction.op.clone(), instruction.operands.clone(), info.ty.clone(), info.generation);
        let earlier = self.available.get(&key).copied();
        if earlier.is_none() {
            self.available.insert(key.clone(), result);
            added.push(key);
        }
        earlier
    }
}
