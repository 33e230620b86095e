//! Gives the readers of a borrow that is larger than the GPU their own uploads, which can then be cut into chunks.

use std::collections::HashMap;

use super::Chunker;
use crate::ir::{Function, Instruction, Op, Transfer, Values};

fn is_oversized(borrow: &Instruction, values: &Values, budget: i64) -> bool {
    borrow.op == Op::Transfer(Transfer::Borrow) && values.tensor(borrow.results[0]).bytes().as_constant() > Some(budget)
}

/// Repeats each such borrow in every block whose kernels read it. This undoes its hoisting out of loops.
pub fn move_to_readers(function: &mut Function, budget: i64) {
    let Function { values, body, .. } = function;
    let mut borrows = HashMap::new();
    body.walk(&mut |it| borrows.extend(is_oversized(it, values, budget).then(|| (it.results[0], it.clone()))));
    if borrows.is_empty() {
        return;
    }
    body.rewrite(&mut |block| {
        let mut local = HashMap::new();
        for mut reader in std::mem::take(&mut block.instructions) {
            let operands = if reader.op.as_launch().is_some() { &mut reader.operands[..] } else { &mut [] };
            for operand in operands {
                let Some(borrow) = borrows.get(operand) else { continue };
                if !local.contains_key(operand) {
                    block.instructions.push(borrow.duplicate(values, &mut local));
                }
                *operand = local[operand];
            }
            block.instructions.push(reader);
        }
    });
    super::dce::remove_after_fusion(function);
}

impl Chunker<'_> {
    /// If the upload at `start` is such a borrow, gives its readers after the first another one. Says whether it did.
    pub(super) fn borrow_again(&mut self, block: &mut Vec<Instruction>, start: usize) -> bool {
        let (borrow, copy) = (block[start].clone(), block[start].results[0]);
        let reads =
            |position: &usize| block[*position].op.as_launch().is_some() && block[*position].operands.contains(&copy);
        let later: Vec<usize> = (start..block.len()).filter(reads).skip(1).collect();
        if later.is_empty() || !is_oversized(&borrow, self.values, self.budget) {
            return false;
        }
        let again = borrow.duplicate(self.values, &mut HashMap::new());
        for &reader in &later {
            for operand in block[reader].operands.iter_mut().filter(|operand| **operand == copy) {
                *operand = again.results[0];
                self.use_counts.entry(copy).and_modify(|count| *count -= 1);
                *self.use_counts.entry(*operand).or_default() += 1;
            }
        }
        self.borrowed.insert(again.results[0]);
        block.insert(later[0], again);
        true
    }
}
