//! The intrinsic behind `timeit`, which traces a function into a block that the executor times.

use std::collections::HashSet;

use tl_runtime::host::HostOp;
use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::{Caller, Context, Result, Value};
use crate::ir::{Block, Control, Instruction, Op, Type, Values};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![; calling timed];

/// What an instruction computes, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Nothing,
    Numbers,
    Tensors,
}

fn timed(caller: &mut dyn Caller, [function, repeat]: &[Value; 2]) -> Result<Value> {
    let cx = caller.context();
    let (repeat, effects) = (cx.operand(repeat), cx.effects);
    cx.builder.open(Block::default());
    let result = caller.call(function, Vec::new())?;
    let cx = caller.context();
    let block = cx.close_yielding(result.leaves().filter_map(Value::id).collect());
    if cx.effects == effects {
        check_work_is_returned(cx, &block, &result)?;
    }
    let seconds = cx.builder.values.add(Type::Host(Kind::Float));
    cx.push_nested(Op::Control(Control::Timed), vec![repeat], vec![seconds], vec![block]);
    Ok(Value::run_time(seconds, Kind::Float))
}

/// Fails if dead-code elimination would leave nothing worth timing in `block`, which has no effect.
fn check_work_is_returned(cx: &Context, block: &Block, result: &Value) -> Result<()> {
    let values = &cx.builder.values;
    let mut instructions = Vec::new();
    block.walk(&mut |instruction| instructions.push(instruction));
    let first_most = instructions.iter().rev().max_by_key(|instruction| work_of(instruction, values));
    let most = first_most.map_or(Work::Nothing, |instruction| work_of(instruction, values));
    let returned = match result {
        Value::None => "nothing",
        _ if live_work(block, values) == most => return Ok(()),
        _ if most == Work::Tensors => "none of the tensors that it computes",
        _ => "nothing that it computes",
    };
    let mut error = cx.complaint(format!("would have no work to time: the function returns {returned}"));
    if let Some(dropped) = first_most.filter(|_| most > Work::Nothing) {
        error = error.also(dropped.span.place(), "this would be dropped");
    }
    Err(error
        .note("work that is not returned, printed or saved never runs")
        .help("return the result, as in `timeit(fn() => a @ b)`, or a list of several results"))
}

/// The most that is computed by the instructions that the block's results depend on.
fn live_work(block: &Block, values: &Values) -> Work {
    let mut live: HashSet<_> = block.yielded().iter().copied().collect();
    let mut most = Work::Nothing;
    for instruction in block.body().iter().rev() {
        if instruction.results.iter().any(|result| live.contains(result)) {
            let mut keep = |kept: &Instruction| {
                live.extend(kept.uses(values));
                most = most.max(work_of(kept, values));
            };
            keep(instruction);
            instruction.blocks.iter().for_each(|inner| inner.walk(&mut keep));
        }
    }
    most
}

fn work_of(Instruction { op, results, .. }: &Instruction, values: &Values) -> Work {
    match op {
        Op::Host(HostOp::Constant(_)) => Work::Nothing,
        _ if results.is_empty() => Work::Nothing,
        _ if results.iter().any(|&result| values.is_tensor(result)) => Work::Tensors,
        _ => Work::Numbers,
    }
}
