//! Rematerializes views, fills and the widening of halves inside the nested blocks that compute with them.
//!
//! Fusion looks at one block at a time. Without this step, a view made before a loop would be stored as a copy. So
//! would widened weights, which the loop's products can read in their narrow dtype in half the time.
//!
//! A part of a tensor that has been overwritten since is left where it is, as reading it later would force a copy.

use std::collections::HashMap;

use tl_kernels::DType;

use super::overwrites::Buffers;
use crate::ir::{Block, Cost, Elementwise, Function, Instruction, Primitive, Value, Values};

pub fn localize(function: &mut Function) {
    let buffers = Buffers::new(&function.values, &function.body);
    let (free, bases, parts) = Default::default();
    Localizer { values: &mut function.values, buffers, free, bases, parts }.block(&mut function.body);
}

struct Localizer<'a> {
    values: &'a mut Values,
    /// The definitions that cost nothing to repeat.
    free: HashMap<Value, Instruction>,
    buffers: Buffers,
    /// The tensor at the start of the chain that leads to each free value.
    bases: HashMap<Value, Value>,
    /// For each such tensor, the free views that show only some of their operand.
    parts: HashMap<Value, Vec<Value>>,
}

impl Localizer<'_> {
    fn block(&mut self, block: &mut Block) {
        // The value that stands for each free one in this block.
        let mut local = HashMap::new();
        for mut instruction in std::mem::take(&mut block.instructions) {
            // A branch may still read a part before it overwrites the tensor.
            let overwritten =
                if instruction.op.is_if() { Vec::new() } else { self.buffers.overwritten_by(&instruction) };
            if instruction.op.is_primitive() {
                self.bring_operands(&mut instruction, &mut local, &mut block.instructions);
            }
            for part in overwritten.iter().filter_map(|buffer| self.parts.remove(buffer)).flatten() {
                self.free.remove(&part);
            }
            instruction.blocks.iter_mut().for_each(|inner| self.block(inner));
            if self.is_free(&instruction) {
                local.insert(instruction.results[0], instruction.results[0]);
                self.note_free(&instruction);
            }
            block.instructions.push(instruction);
        }
    }

    fn base(&self, value: Value) -> Value {
        self.bases.get(&value).copied().unwrap_or(value)
    }

    fn note_free(&mut self, instruction: &Instruction) {
        let result = instruction.results[0];
        self.free.insert(result, instruction.clone());
        let Some(&source) = instruction.operands.first().filter(|&&it| self.values.is_tensor(it)) else { return };
        let (base, view) = (self.base(source), self.values.tensor(result));
        self.bases.insert(result, base);
        if instruction.op.view_window().is_some_and(|window| !window.may_repeat(&view.shape))
            && view.element_count() != self.values.tensor(source).element_count()
        {
            self.parts.entry(base).or_default().push(result);
        }
    }

    fn is_free(&self, Instruction { op, operands, results, .. }: &Instruction) -> bool {
        let dtype = |tensor: Value| self.values.tensor(tensor).dtype;
        match op.as_primitive() {
            Some(Primitive::Map(Elementwise::Cast)) => {
                matches!([operands[0], results[0]].map(dtype), [DType::F16 | DType::BF16, DType::F32])
            }
            primitive => primitive.is_some_and(|op| op.properties().cost == Cost::Free),
        }
    }

    fn bring_operands(
        &mut self,
        user: &mut Instruction,
        local: &mut HashMap<Value, Value>,
        block: &mut Vec<Instruction>,
    ) {
        for operand in &mut user.operands {
            if !local.contains_key(operand)
                && let Some(mut duplicate) = self.free.get(operand).cloned()
            {
                self.bring_operands(&mut duplicate, local, block);
                duplicate.results[0] = self.values.add_like(*operand);
                local.extend([*operand, duplicate.results[0]].map(|value| (value, duplicate.results[0])));
                self.note_free(&duplicate);
                block.push(duplicate);
            }
            *operand = local.get(operand).copied().unwrap_or(*operand);
        }
    }
}
