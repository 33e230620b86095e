//! The intrinsic behind `timeit`, which traces a function into a block that the executor times.

use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::{Caller, Result, Value};
use crate::ir::{Block, Control, Op, Type};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![; calling timed];

fn timed(caller: &mut dyn Caller, [function, repeat]: &[Value; 2]) -> Result<Value> {
    let repeat = caller.context().operand(repeat);
    caller.context().builder.open(Block::default());
    let result = caller.call(function, Vec::new())?;
    let cx = caller.context();
    let block = cx.close_yielding(result.leaves().filter_map(Value::id).collect());
    let seconds = cx.builder.values.add(Type::Host(Kind::Float));
    cx.push_nested(Op::Control(Control::Timed), vec![repeat], vec![seconds], vec![block]);
    Ok(Value::run_time(seconds, Kind::Float))
}
