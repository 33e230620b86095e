//! Converts between text and tensors: with a tokenizer, or as UTF-8.

use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::host::HostOp;
use tl_runtime::value::{Kind, Literal};

use super::canonical_path;
use super::outline::{outline_of, tree_of};
use crate::ir::Size;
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

/// `texts` is a list of the text, and of its pair if there is one.
pub(super) fn encode(cx: &mut Context, operands: &[Value; 3]) -> Result<Value> {
    let [Value::Tokenizer(tokenizer), adds, Value::List(texts)] = operands else {
        return Err(cx.inapplicable(operands));
    };
    let operands = [std::slice::from_ref(adds), texts].concat();
    Ok(vector(cx, HostOp::Encode((**tokenizer).clone()), &operands, DType::I64))
}

/// `lists` has the texts, and their pairs if there are any. Gives the ids, the mask and the type ids as one tensor.
pub(super) fn encode_batch(cx: &mut Context, operands: &[Value; 3]) -> Result<Value> {
    let [Value::Tokenizer(tokenizer), max_length, Value::List(lists)] = operands else {
        return Err(cx.inapplicable(operands));
    };
    let (count, longest) = (cx.string_count(&lists[0])?, cx.new_size());
    let (op, operands) =
        (HostOp::EncodeBatch((**tokenizer).clone()), [std::slice::from_ref(max_length), lists].concat());
    Ok(Value::Tensor(cx.emit_host_tensor(
        op,
        &operands,
        vec![longest],
        DType::I64,
        vec![3.into(), count, longest.into()],
    )))
}

/// `operands` are those of [`HostOp::Decode`].
pub(super) fn decode(cx: &mut Context, arguments: &[Value; 2]) -> Result<Value> {
    let [Value::Tokenizer(tokenizer), Value::List(operands)] = arguments else {
        return Err(cx.inapplicable(arguments));
    };
    Ok(cx.emit_host(HostOp::Decode((**tokenizer).clone()), operands, Kind::Str))
}

/// `path` is the tokenizer's.
pub(super) fn chat(cx: &mut Context, [path, messages, adds_prompt]: &[Value; 3]) -> Result<Value> {
    let path = cx.expect_constant_str(path, "the path of a tokenizer")?;
    let key = canonical_path(cx, &path);
    if !cx.chat_templates.contains_key(&key) {
        let template = cx.environment.files.open_chat_template(&path).map_err(|error| cx.host_error(error))?;
        cx.chat_templates.insert(key.clone(), template);
    }
    let mut operands = vec![adds_prompt.clone()];
    let outline = outline_of(&tree_of(cx, messages)?, &mut operands);
    Ok(cx.emit_host(HostOp::Chat(cx.chat_templates[&key].clone(), outline.into()), &operands, Kind::Str))
}

pub(super) fn utf8(cx: &mut Context, operands @ [text]: &[Value; 1]) -> Result<Value> {
    let Value::Str(text) = text else { return Ok(vector(cx, HostOp::Utf8, operands, DType::U8)) };
    let literal = Literal { dtype: DType::U8, shape: vec![text.len()], bytes: text.clone().into() };
    let shape = vec![Size::from(text.len() as i64)];
    Ok(Value::Tensor(cx.emit_host_tensor(HostOp::Literal(literal), &[], Vec::new(), DType::U8, shape)))
}

pub(super) fn from_utf8(cx: &mut Context, bytes: &[Value; 1]) -> Result<Value> {
    Ok(cx.emit_host(HostOp::FromUtf8, bytes, Kind::Str))
}

/// The 1-d tensor that `op` makes of some text. Its length is known only when the program runs.
fn vector(cx: &mut Context, op: HostOp, operands: &[Value], dtype: DType) -> Value {
    let count = cx.new_size();
    Value::Tensor(cx.emit_host_tensor(op, operands, vec![count], dtype, vec![count.into()]))
}
