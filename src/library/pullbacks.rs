//! `vjp`: runs a function once, and keeps its trace. Each call of the pullback differentiates a replay of that, which
//! CSE shares with the forward pass.

use std::rc::Rc;

use tl_runtime::host::HostOp;

use super::builtins::{Intrinsic, intrinsics};
use super::gradients::trace;
use super::{Caller, Context, Result, Tensor, Value};
use crate::autodiff::{Recording, Remat, drop_hints, has_host_op};
use crate::ir::{Block, Instruction};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![pull_back; calling record];

pub struct Trace {
    recording: Recording,
    /// The argument with a tracked tensor for each leaf, and the result.
    argument: Value,
    result: Value,
    /// How many gradients may be under way around a call of the pullback.
    max_depth: usize,
    owner: Rc<()>,
}

/// Gives `function(argument)` and its trace. `spare` more gradients may be taken of its pullback than are under way.
fn record(caller: &mut dyn Caller, [function, argument, spare]: &[Value; 3]) -> Result<Value> {
    let cx = caller.context();
    let spare = cx.expect_constant_int(spare, "a depth")? as usize;
    let inputs = argument.leaves().map(|leaf| cx.tracked(leaf)).collect::<Result<Vec<Tensor>>>()?;
    let argument = argument.with_tensors(|_| true, &inputs);
    let (result, forward) = trace(caller, 1 + spare, |caller| caller.call(function, vec![argument.clone()]))?;
    let (cx, mut recording) = (caller.context(), Recording::default());
    for instruction in forward.instructions {
        cx.check_replayable(&instruction)?;
        recording.note(&mut cx.builder, &instruction);
        let mut alone = Block { parameters: Vec::new(), instructions: vec![instruction] };
        if cx.grad_depth == 0 {
            drop_hints(&mut alone);
        }
        alone.instructions.into_iter().for_each(|instruction| cx.builder.push(instruction));
    }
    let (max_depth, owner) = (cx.grad_depth + spare, cx.identity.clone());
    let trace = Trace { recording, argument, result: result.clone(), max_depth, owner };
    Ok(Value::list(vec![result, Value::Trace(Rc::new(trace))]))
}

impl Context {
    /// The host's log of reads lasts only as long as one `grad`.
    fn check_replayable(&self, instruction: &Instruction) -> Result<()> {
        if has_host_op(&instruction.blocks, |op| op.reads_world() || matches!(op, HostOp::Log(_))) {
            let error = self.complaint("cannot repeat a branch or a loop that reads files or the clock");
            return Err(error.also(instruction.span, "it is here").help("read them first, or use `grad`"));
        }
        Ok(())
    }
}

/// The gradient of a trace's argument, for slopes with the structure of its result. `name` is what errors call those.
fn pull_back(cx: &mut Context, [trace, slopes, name]: &[Value; 3]) -> Result<Value> {
    let Value::Trace(trace) = trace else { return Err(cx.needs("a trace", trace)) };
    if !Rc::ptr_eq(&trace.owner, &cx.identity) {
        let error = cx.error("a pullback does not outlast the entry that made it");
        return Err(error.help("call `vjp` and its pullback in one entry, or in one function"));
    }
    if cx.grad_depth > trace.max_depth {
        let error = cx.error("a pullback can be differentiated only once outside the gradients around its `vjp`");
        return Err(error.help("call `vjp` inside the function that is differentiated"));
    }
    let name = cx.expect_constant_str(name, "a name")?;
    let (pairs, mut remat) = (cx.paired_slopes(&trace.result, slopes, &name)?, Remat::default());
    let primal = trace.recording.replay(&mut cx.builder, &mut remat);
    let seeds = Vec::from_iter(pairs.iter().map(|[it, slope]| (remat.get(it.id), Some(cx.moved(slope, it.home).id))));
    let inputs = Vec::from_iter(trace.argument.tensors().cloned());
    let found = cx.backward(primal, &inputs, &seeds)?;
    let gradients = cx.gradients(&inputs, found, pairs.first().and_then(|[output, _]| output.home));
    Ok(trace.argument.with_tensors(|_| true, &gradients))
}
