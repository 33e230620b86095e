//! Finds the downloads that are still in flight when they leave their block, because nothing in the block reads them.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use tl_runtime::device::DeviceId;

use crate::ir::{Control, Function, Instruction, Op, Transfer, Value};

/// For each operand of a loop, or of the yield of one of an instruction's blocks: the value that it becomes, if any.
pub fn targets(instruction: &Instruction) -> Vec<Option<Value>> {
    match instruction.op {
        Op::Control(Control::If) => instruction.results.iter().copied().map(Some).collect(),
        Op::Control(Control::For | Control::While) => {
            [None].into_iter().chain(instruction.carried().iter().copied().map(Some)).collect()
        }
        _ => Vec::new(),
    }
}

/// The results and parameters of branches and loops that may be such a download, each with the GPU that it comes from.
pub fn arriving(Function { values, body, .. }: &Function) -> HashMap<Value, DeviceId> {
    let (mut found, mut read) = (Vec::new(), HashSet::<Value>::new());
    let (mut passes_to, mut ends_as) = (HashMap::<Value, Vec<Value>>::new(), HashMap::new());
    body.walk(&mut |instruction @ Instruction { op, operands, results, blocks, .. }| {
        if instruction.is_download(values) {
            found.push((results[0], values.device(operands[0])));
        }
        let entering = op.is_loop().then_some(&operands[..]);
        for passed in blocks.iter().map(|block| block.yielded()).chain(entering) {
            for (&value, target) in passed.iter().zip(targets(instruction)) {
                passes_to.entry(value).or_default().extend(target);
            }
        }
        match op {
            Op::Control(Control::For | Control::While) => {
                ends_as.extend(instruction.carried().iter().copied().zip(results.iter().copied()))
            }
            Op::Control(Control::Yield) => {}
            Op::Transfer(Transfer::CopyInto) => read.extend(&operands[..1]),
            _ => read.extend(operands),
        }
    });
    let mut arriving = HashMap::new();
    while let Some((value, gpu)) = found.pop() {
        let onward = passes_to.get(&value).filter(|_| !read.contains(&value)).into_iter().flatten();
        for &target in onward.chain(ends_as.get(&value)) {
            if let Entry::Vacant(unseen) = arriving.entry(target) {
                unseen.insert(gpu);

                found.push((target, gpu));
            }
        }
    }
    arriving
}
