//! The user's names for the tensors that are copied between devices.

use std::collections::HashMap;

use super::{Function, Op, Schedule, Transfer, Value};
use crate::source::Sources;

impl Function {
    /// The name of each copied tensor, keyed by the copy's result. A tensor with no name goes by the expression that
    /// makes it.
    pub fn names_of_copies<'a>(&'a self, sources: &'a Sources) -> HashMap<Value, &'a str> {
        let (mut made_at, mut names) = (HashMap::new(), HashMap::new());
        self.body.walk(&mut |instruction| {
            let source = instruction.operands.first().and_then(|operand| made_at.get(operand).copied());
            let span = match instruction.op {
                Op::Schedule(Schedule::Alias | Schedule::Part(_) | Schedule::CopyAsync | Schedule::CopyIntoAsync)
                | Op::Transfer(Transfer::Pin) => source.unwrap_or(instruction.span),
                Op::Schedule(Schedule::Launch(_)) | Op::Host(_) => instruction.span,
                Op::Schedule(
                    Schedule::Allocate
                    | Schedule::Free
                    | Schedule::CacheSlot
                    | Schedule::Fetch { .. }
                    | Schedule::Prefetch,
                )
                | Op::Schedule(Schedule::Record(..) | Schedule::Wait(..) | Schedule::Sync(_))
                | Op::Transfer(Transfer::Place | Transfer::Copy | Transfer::Borrow | Transfer::CopyInto)
                | Op::Primitive(_)
                | Op::Control(_)
                | Op::Evaluate(_)
                | Op::Hint(_) => return,
            };
            made_at.extend(instruction.results.iter().map(|&result| (result, span)));
            if instruction.op.is_async_copy() {
                let copy = instruction.results[0];
                names.insert(copy, self.values[copy].name.as_deref().unwrap_or_else(|| sources.text(span)));
            }
        });
        names
    }
}
