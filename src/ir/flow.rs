//! Data flow as a graph, whose edges are `(from, to)`.

use std::collections::{HashMap, HashSet};

use super::{Control, Instruction, Op, Value};

impl Instruction {
    /// The edges along which a branch or a loop passes values on.
    pub fn passed_on(&self) -> Vec<(Value, Value)> {
        let Self { op, operands, results, blocks, .. } = self;
        let pairs = |from: &[Value], to: &[Value]| from.iter().copied().zip(to.iter().copied()).collect::<Vec<_>>();
        match op {
            Op::Control(Control::If) => blocks.iter().flat_map(|branch| pairs(branch.yielded(), results)).collect(),
            Op::Control(Control::For | Control::While) => {
                let carried = self.carried();
                [pairs(&operands[1..], carried), pairs(&blocks[0].yielded()[1..], carried), pairs(carried, results)]
                    .concat()
            }
            _ => Vec::new(),
        }
    }
}

pub fn reachable(starts: impl Iterator<Item = Value>, edges: impl Iterator<Item = (Value, Value)>) -> HashSet<Value> {
    let mut next = HashMap::<Value, Vec<Value>>::new();
    edges.for_each(|(from, to)| next.entry(from).or_default().push(to));
    let (mut pending, mut reached) = (Vec::from_iter(starts), HashSet::new());
    while let Some(value) = pending.pop() {
        reached.insert(value);
        pending.extend(next.remove(&value).unwrap_or_default());
    }
    reached
}
