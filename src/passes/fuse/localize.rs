//! Rematerializes views, fills and the widening of halves inside the nested blocks that compute with them.
//!
//! Fusion looks at one block at a time. Without this step, a view made before a loop would be stored as a copy. So
//! would widened weights, which the loop's products can read in their narrow dtype in half the time.

use std::collections::HashMap;

use tl_kernels::DType;

use crate::ir::{Block, Cost, Elementwise, Function, Instruction, Primitive, Value, Values};

pub fn localize(function: &mut Function) {
    Localizer { values: &mut function.values, free: HashMap::new() }.block(&mut function.body);
}

struct Localizer<'a> {
    values: &'a mut Values,
    /// The definitions that cost nothing to repeat.
    free: HashMap<Value, Instruction>,
}

impl Localizer<'_> {
    fn block(&mut self, block: &mut Block) {
        // The value that stands for each free one in this block.
        let mut local = HashMap::new();
        for mut instruction in std::mem::take(&mut block.instructions) {
            instruction.blocks.iter_mut().for_each(|inner| self.block(inner));
            if instruction.op.is_primitive() {
                self.bring_operands(&mut instruction, &mut local, &mut block.instructions);
            }
            if self.is_free(&instruction) {
                local.insert(instruction.results[0], instruction.results[0]);
                self.free.insert(instruction.results[0], instruction.clone());
            }
            block.instructions.push(instruction);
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
                self.free.insert(duplicate.results[0], duplicate.clone());
                block.push(duplicate);
            }
            *operand = local.get(operand).copied().unwrap_or(*operand);
        }
    }
}
