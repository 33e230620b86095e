//! The ways to change how `grad` differentiates: surrogates, backward passes in tl, and checkpoints.

use tl_runtime::host::HostOp;

use super::builtins::{Intrinsic, intrinsics};
use super::{Caller, Context, Result, Tensor, Value};
use crate::autodiff::has_host_op;
use crate::ir::{Block, Hint, Op};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![; calling differentiate_as, attach_backward, checkpointed];

/// Gives `value` a custom derivative: its gradient flows into the result of `surrogate()`, which is a tensor of the
/// same type, or `none` to stop the gradient. Outside of `grad`, `surrogate` is not called.
fn differentiate_as(caller: &mut dyn Caller, [value, surrogate]: &[Value; 2]) -> Result<Value> {
    let is_needed = |tensor: &&Tensor| tensor.dtype.is_float() && caller.context().grad_depth > 0;
    let Some(tensor) = value.as_tensor().filter(is_needed) else { return Ok(value.clone()) };
    let surrogate = caller.call(surrogate, Vec::new())?;
    let cx = caller.context();
    let both = cx.new_tensor(tensor.dtype, tensor.shape.clone(), tensor.home);
    cx.push(Op::Hint(Hint::Surrogate), [tensor.id].into_iter().chain(surrogate.id()).collect(), vec![both.id]);
    Ok(Value::Tensor(both))
}

/// Inside `grad`, makes `backward(arguments, result, slope)` the gradients of `value`, which was computed from the
/// detached `arguments`.
fn attach_backward(caller: &mut dyn Caller, [value, arguments, backward]: &[Value; 3]) -> Result<Value> {
    let cx = caller.context();
    let values = Vec::from_iter(value.tensors().filter(|tensor| tensor.dtype.is_float()));
    if values.is_empty() {
        return Ok(value.clone());
    }
    let mut fresh = || Vec::from_iter(values.iter().map(|it| cx.new_tensor(it.dtype, it.shape.clone(), it.home)));
    let [results, inner_results, slopes] = [fresh(), fresh(), fresh()];
    let slope = value.with_tensors(Value::is_float_tensor, &slopes);
    let slope = slope.map_leaves(&mut |leaf| if leaf.is_float_tensor() { leaf.clone() } else { Value::None });
    let given = vec![arguments.clone(), value.with_tensors(Value::is_float_tensor, &inner_results), slope];

    let parameters = inner_results.iter().chain(&slopes).map(|tensor| tensor.id).collect();
    cx.builder.open(Block { parameters, instructions: Vec::new() });
    // Only the gradients around the innermost one pass through its backward pass.
    cx.grad_depth -= 1;
    let pairs = caller.call(backward, given).and_then(|gradients| caller.context().gradients_of(arguments, &gradients));
    let cx = caller.context();
    cx.grad_depth += 1;
    let pairs = pairs?;
    let block = cx.close_yielding(pairs.iter().map(|[_, gradient]| gradient.id).collect());
    if has_host_op(std::slice::from_ref(&block), HostOp::reads_world) {
        return Err(cx.complaint("cannot read files or the clock in `backward`").help("read them before `grad`"));
    }
    let operands = values.into_iter().chain(pairs.iter().map(|[argument, _]| argument)).map(|it| it.id).collect();
    cx.push_nested(Op::Hint(Hint::Custom), operands, results.iter().map(|tensor| tensor.id).collect(), vec![block]);
    Ok(value.with_tensors(Value::is_float_tensor, &results))
}

impl Context {
    /// Each argument's tensors, with the gradients that a backward pass has given for them.
    fn gradients_of(&mut self, arguments: &Value, gradients: &Value) -> Result<Vec<[Tensor; 2]>> {
        if arguments.paired_with(gradients).is_none() {
            let wanted = "`backward` to give a list with a gradient, or `none`, for each argument";
            return Err(self.needs(wanted, gradients).note(format!("the arguments are {}", self.describe(arguments))));
        }
        self.paired_slopes(arguments, gradients, "a gradient")
    }
}

/// Gives `function()`, whose inner values a backward pass computes again.
fn checkpointed(caller: &mut dyn Caller, [function]: &[Value; 1]) -> Result<Value> {
    let mark = |cx: &mut Context, hint| (cx.grad_depth > 0).then(|| cx.push(Op::Hint(hint), Vec::new(), Vec::new()));
    mark(caller.context(), Hint::Checkpoint);
    let result = caller.call(function, Vec::new())?;
    mark(caller.context(), Hint::CheckpointEnd);
    Ok(result)
}
