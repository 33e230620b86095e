//! The small tests and defaults that nearly every library function uses. They are intrinsics, since calls to functions
//! in tl would take most of the steps of evaluation in a large model.

use tl_kernels::DType;

use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Value};
use crate::syntax::tree::BinaryOp;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![or, is, is_tensor, is_float, is_half];

/// `value`, or `default` if that is `none`.
fn or(_: &mut Context, [value, default]: &[Value; 2]) -> Result<Value> {
    Ok(if value.is_none() { default } else { value }.clone())
}

/// Whether `value` is a constant that equals `constant`.
fn is(cx: &mut Context, [value, constant]: &[Value; 2]) -> Result<Value> {
    if value.id().is_some() { Ok(Value::Bool(false)) } else { cx.binary_operator(BinaryOp::Equal, value, constant) }
}

fn is_tensor(_: &mut Context, [value]: &[Value; 1]) -> Result<Value> {
    Ok(Value::Bool(value.as_tensor().is_some()))
}

fn is_float(_: &mut Context, [dtype]: &[Value; 1]) -> Result<Value> {
    Ok(Value::Bool(matches!(dtype, Value::DType(dtype) if dtype.is_float())))
}

fn is_half(_: &mut Context, [dtype]: &[Value; 1]) -> Result<Value> {
    Ok(Value::Bool(matches!(dtype, Value::DType(DType::F16 | DType::BF16))))
}
