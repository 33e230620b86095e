//! Starts each copy from a GPU as soon as its tensor is made, so that it waits for no later kernel, and overlaps with
//! them.

use std::collections::{HashMap, HashSet};

use crate::ir::{Block, Instruction, Values};

pub fn start_copies_early(block: &mut Block, values: &Values) {
    let made_here: HashSet<_> = block.instructions.iter().flat_map(|maker| maker.results.clone()).collect();
    let can_move =
        |copy: &mut Instruction| copy.op.is_copy() && !copy.is_upload(values) && made_here.contains(&copy.operands[0]);
    let mut copies = HashMap::<_, Vec<_>>::new();
    for copy in block.instructions.extract_if(.., can_move) {
        copies.entry(copy.operands[0]).or_default().push(copy);
    }
    let mut rest: Vec<Instruction> = block.instructions.drain(..).rev().collect();
    while let Some(maker) = rest.pop() {
        rest.extend(maker.results.iter().rev().filter_map(|made| copies.remove(made)).flatten());
        block.instructions.push(maker);
    }
}
