//! Makes a function of a block and renumbers its values densely, so that the passes spend nothing on the values that it
//! does not use.

use std::collections::HashMap;

use super::{Block, Function, InlinedCalls, Value, Values};

impl Function {
    /// `body` must define every value that it uses. They get new numbers, in the order of their definitions.
    pub fn renumbered(values: &Values, mut body: Block, calls: InlinedCalls) -> Self {
        let mut renumberer = Renumberer { old: values, new: Values::default(), numbers: HashMap::new() };
        renumberer.block(&mut body);
        Self { values: renumberer.new, kernels: Vec::new(), body, calls }
    }
}

struct Renumberer<'a> {
    old: &'a Values,
    new: Values,
    numbers: HashMap<Value, Value>,
}

impl Renumberer<'_> {
    fn block(&mut self, block: &mut Block) {
        self.define(&mut block.parameters);
        for instruction in &mut block.instructions {
            instruction.operands.iter_mut().for_each(|operand| *operand = self.numbers[operand]);
            instruction.op.replace_numbers(&|number| self.numbers[&number]);
            instruction.blocks.iter_mut().for_each(|inner| self.block(inner));
            self.define(&mut instruction.results);
        }
    }

    /// The types come second, since one of these values may be a size of another.
    fn define(&mut self, values: &mut [Value]) {
        for value in &mut *values {
            let new = Value(self.new.len() as u32);
            self.new.0.push(self.old[*value].clone());
            self.numbers.insert(std::mem::replace(value, new), new);
        }
        values.iter().for_each(|&value| self.new[value].ty.replace_symbols(&|symbol| self.numbers[&symbol]));
    }
}
