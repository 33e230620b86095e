//! The primitives that depend on the order of elements along a dimension: scans and sorts.

use tl_kernels::{DType, ReduceOp};

use crate::ir::Op;
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![scan, sort];

/// The running `"sum"` or `"prod"` of a tensor that is not bool.
fn scan(cx: &mut Context, all @ [name, tensor, dim]: &[Value; 3]) -> Result<Value> {
    let is_sum = *cx.expect_constant_str(name, "an operation")? == *ReduceOp::Sum.name();
    let tensor = cx.expect_tensor(tensor)?;
    let op = Op::Scan(if is_sum { ReduceOp::Sum } else { ReduceOp::Prod }, cx.expect_dimension(dim, tensor.rank())?);
    cx.emit(op, &all[1..2], tensor.dtype, tensor.shape.clone()).map(Value::Tensor)
}

/// The positions that put the last dimension in order.
fn sort(cx: &mut Context, all @ [tensor, descending]: &[Value; 2]) -> Result<Value> {
    let shape = cx.expect_tensor(tensor)?.shape.clone();
    let op = Op::Sort { descending: matches!(descending, Value::Bool(true)) };
    cx.emit(op, &all[..1], DType::I64, shape).map(Value::Tensor)
}
