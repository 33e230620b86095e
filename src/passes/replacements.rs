//! Rewrites a function once a pass has finished looking at it.

use std::collections::HashMap;

use crate::ir::{Block, Builder, Instruction, Primitive, Value, Values};

/// New instructions for some results, each list to stand in place of that result's definition.
#[derive(Default)]
pub struct Replacements(HashMap<Value, Vec<Instruction>>);

impl Replacements {
    /// Replaces `old` by what `build` emits, which gives a tensor with the same elements.
    pub fn add(&mut self, values: &mut Values, old: &Instruction, build: impl FnOnce(&mut Builder) -> Value) {
        let mut builder = Builder::with_values(std::mem::take(values));
        let new = build(&mut builder);
        // The reshape keeps the old result and its placement, and costs nothing.
        builder.push(Instruction::new(Primitive::Reshape.into(), vec![new], old.results.clone(), old.span));
        let (extended, block, _) = builder.into_parts();
        *values = extended;
        values.share_name(old.results[0], new);
        self.0.insert(old.results[0], block.instructions);
    }

    /// Says whether there were any.
    pub fn apply(mut self, body: &mut Block) -> bool {
        if self.0.is_empty() {
            return false;
        }
        body.rewrite(&mut |block| {
            for old in std::mem::take(&mut block.instructions) {
                match old.results.first().and_then(|result| self.0.remove(result)) {
                    Some(new) => block.instructions.extend(new),
                    None => block.instructions.push(old),
                }
            }
        });
        true
    }
}
