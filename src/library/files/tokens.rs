//! Converts between text and tensors: with a tokenizer, or as UTF-8.

use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::host::HostOp;
use tl_runtime::value::{Kind, Literal};

use super::canonical_path;
use crate::ir::{Size, Type};
use crate::library::{Context, Result, Value};

/// A tokenizer takes tens of megabytes, so a compilation opens each file only once.
pub(super) fn open_tokenizer(cx: &mut Context, [path]: &[Value; 1]) -> Result<Value> {
    let path = cx.expect_constant_str(path, "the path of a tokenizer")?;
    let key = canonical_path(cx, &path);
    if !cx.tokenizers.contains_key(&key) {
        let tokenizer = cx.environment.files.open_tokenizer(&path).map_err(|error| cx.host_error(error))?;
        cx.tokenizers.insert(key.clone(), Rc::new(tokenizer));
    }
    Ok(Value::Tokenizer(cx.tokenizers[&key].clone()))
}

pub(super) fn encode(cx: &mut Context, operands: &[Value; 2]) -> Result<Value> {
    let [Value::Tokenizer(tokenizer), text] = operands else { return Err(cx.inapplicable(operands)) };
    Ok(vector(cx, HostOp::Encode((**tokenizer).clone()), text, DType::I64))
}

pub(super) fn decode(cx: &mut Context, operands: &[Value; 2]) -> Result<Value> {
    let [Value::Tokenizer(tokenizer), ids @ Value::Tensor(_)] = operands else { return Err(cx.inapplicable(operands)) };
    Ok(cx.emit_host(HostOp::Decode((**tokenizer).clone()), std::slice::from_ref(ids), Kind::Str))
}

pub(super) fn utf8(cx: &mut Context, [text]: &[Value; 1]) -> Result<Value> {
    let Value::Str(text) = text else { return Ok(vector(cx, HostOp::Utf8, text, DType::U8)) };
    let literal = Literal { dtype: DType::U8, shape: vec![text.len()], bytes: text.clone().into() };
    let shape = vec![Size::from(text.len() as i64)];
    Ok(Value::Tensor(cx.emit_host_tensor(HostOp::Literal(literal), &[], Vec::new(), DType::U8, shape)))
}

pub(super) fn from_utf8(cx: &mut Context, bytes: &[Value; 1]) -> Result<Value> {
    Ok(cx.emit_host(HostOp::FromUtf8, bytes, Kind::Str))
}

/// The 1-d tensor that `op` makes of `text`. Its length is known only when the program runs.
fn vector(cx: &mut Context, op: HostOp, text: &Value, dtype: DType) -> Value {
    let count = cx.builder.values.add(Type::INT);
    cx.mark_as_size(count, None);
    Value::Tensor(cx.emit_host_tensor(op, std::slice::from_ref(text), vec![count], dtype, vec![count.into()]))
}
