//! Keeps a kernel from reading so many of the CPU's tensors that they could not be streamed in one after another.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::ir::{Function, Instruction, Op, Primitive, Transfer, Value};
use crate::passes::Settings;

/// A kernel reads at most this many borrowed bytes. Beside an upload of this size, another pass over the GPU's memory
/// costs next to nothing.
const MAX_BYTES: i64 = 64 << 20;

/// The borrowed tensors that a kernel would read if it took in all the work behind some result, with their bytes.
type Sources = BTreeMap<Value, i64>;

/// The results that must each end a kernel, so that no chain of work reads more than a share of the GPU's memory.
pub fn chain_ends(Function { values, body, .. }: &Function, settings: &Settings) -> HashSet<Value> {
    let share = settings.gpu_memory.and_then(|budget| i64::try_from(budget / 4).ok());
    let max_bytes = share.map_or(MAX_BYTES, |share| share.min(MAX_BYTES));
    let (mut ends, mut sources) = (HashSet::new(), HashMap::<Value, Sources>::new());
    // The base tensor of each view.
    let mut bases = HashMap::new();
    body.walk(&mut |Instruction { op, operands, results, .. }| {
        let base_of = |operand: &Value| bases.get(operand).copied().unwrap_or(*operand);
        match op {
            Op::Transfer(Transfer::Borrow) => {
                let bytes = values.tensor(results[0]).bytes().as_constant().filter(|&bytes| bytes > max_bytes / 64);
                sources.extend(bytes.map(|bytes| (results[0], Sources::from([(results[0], bytes)]))));
            }
            _ if op.is_view() => drop(bases.insert(results[0], base_of(&operands[0]))),
            Op::Primitive(Primitive::Map(_) | Primitive::Reduce(_) | Primitive::Gather(_)) => {
                let mut fed: Vec<Value> =
                    operands.iter().map(base_of).filter(|fed| sources.contains_key(fed)).collect();
                fed.sort_by_key(|fed| (sources[fed].contains_key(fed), *fed));

                let mut all = Sources::new();
                // The oldest operand is the one that is cut off into its own kernel. Otherwise all the uploads that
                // feed it would stay in memory until one last kernel.
                for operand in fed.into_iter().rev() {
                    let theirs = &sources[&operand];
                    let joined: Sources = all.iter().chain(theirs).map(|(&source, &bytes)| (source, bytes)).collect();
                    let is_computed = !theirs.contains_key(&operand);
                    let grows = joined.len() > all.len().max(theirs.len());
                    if is_computed && grows && joined.values().fold(0, |sum, n| n.saturating_add(sum)) > max_bytes {
                        ends.insert(operand);
                    } else {
                        all = joined;
                    }
                }
                sources.extend((!all.is_empty()).then_some((results[0], all)));
            }
            _ => {}
        }
    });
    ends
}
