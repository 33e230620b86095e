//! `load` and `tokenizer`. Files are inspected now, for their types; tensors are read when the program runs.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::files::{self, Contents, Json, StoredTensor, Tokenizer};
use tl_runtime::host::{HostOp, Kind};

use super::builtins::{Intrinsic, intrinsics};
use super::{Context, Result, Value};
use crate::ir::{Op, Size, Type};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![load, open_tokenizer, encode, decode];

const FORMATS_TO_COME: [&str; 8] = [".safetensors.index.json", ".npy", ".npz", ".csv", ".tsv", ".png", ".jpg", ".jpeg"];

/// A key with more dots than this stays whole from there on.
const DEEPEST_NESTING: usize = 64;

fn load(cx: &mut Context, [path]: &[Value; 1]) -> Result<Value> {
    let path = cx.expect_constant_str(path, "the path of `load`")?;
    if let Some(format) = FORMATS_TO_COME.iter().find(|format| path.to_lowercase().ends_with(*format)) {
        return Err(cx.not_yet(format!("`load` for {format} files")));
    }
    match files::inspect(&path).map_err(|error| cx.host_error(error))? {
        Contents::Text(text) => Ok(Value::str(&text)),
        Contents::Json(json) => cx.within_limits(from_json(&json)),
        Contents::Tensors(stored) => {
            let flat = stored.iter().map(|tensor| (&*tensor.name, load_tensor(cx, tensor))).collect();
            Ok(nested(flat, 0))
        }
    }
}

fn load_tensor(cx: &mut Context, stored: &StoredTensor) -> Value {
    let shape = stored.shape.iter().map(|&size| Size::from(size as i64)).collect();
    Value::Tensor(cx.made_by_host(HostOp::Load(stored.clone()), &[], Vec::new(), stored.dtype, shape))
}

fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::None,
        Json::Bool(value) => Value::Bool(*value),
        Json::Number(number) => {
            number.as_i64().map_or_else(|| Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Int)
        }
        Json::String(text) => Value::str(text),
        Json::Array(items) => Value::list(items.iter().map(from_json).collect()),
        Json::Object(fields) => {
            Value::record(fields.iter().map(|(key, json)| (Rc::from(&**key), from_json(json))).collect())
        }
    }
}

/// Nests keys at their dots. The keys `0..n-1` make a list. A key that another extends stays whole, as does that one.
fn nested(flat: Vec<(&str, Value)>, depth: usize) -> Value {
    let whole: HashSet<&str> = flat.iter().map(|(key, _)| *key).collect();
    let mut groups: BTreeMap<&str, Vec<(&str, Value)>> = BTreeMap::new();
    let mut fields = Vec::new();
    for (key, tensor) in flat {
        match key.split_once('.').filter(|(head, _)| !whole.contains(head) && depth < DEEPEST_NESTING) {
            Some((head, rest)) => groups.entry(head).or_default().push((rest, tensor)),
            None => fields.push((key, tensor)),
        }
    }
    fields.extend(groups.into_iter().map(|(head, group)| (head, nested(group, depth + 1))));
    fields.sort_by_cached_key(|(key, _)| key.split('.').map(sort_key).collect::<Vec<_>>());
    if !fields.is_empty() && fields.iter().enumerate().all(|(position, (key, _))| **key == position.to_string()) {
        return Value::list(fields.into_iter().map(|(_, field)| field).collect());
    }
    Value::record(fields.into_iter().map(|(key, field)| (key.into(), field)).collect())
}

/// Puts numbers in the order of their values.
fn sort_key(part: &str) -> String {
    if part.bytes().all(|byte| byte.is_ascii_digit()) { format!("{part:0>20}") } else { part.to_owned() }
}

fn open_tokenizer(cx: &mut Context, [path]: &[Value; 1]) -> Result<Value> {
    let path = cx.expect_constant_str(path, "the path of a tokenizer")?;
    Ok(Value::Tokenizer(Rc::new(Tokenizer::open(&path).map_err(|error| cx.host_error(error))?)))
}

fn encode(cx: &mut Context, operands: &[Value; 2]) -> Result<Value> {
    let [Value::Tokenizer(tokenizer), text] = operands else { return Err(cx.inapplicable(operands)) };
    let (op, count) = (HostOp::Encode((**tokenizer).clone()), cx.builder.values.add(Type::INT));
    cx.mark_as_size(count, None);
    Ok(Value::Tensor(cx.made_by_host(op, std::slice::from_ref(text), vec![count], DType::I64, vec![count.into()])))
}

fn decode(cx: &mut Context, operands: &[Value; 2]) -> Result<Value> {
    let [Value::Tokenizer(tokenizer), Value::Tensor(ids)] = operands else { return Err(cx.inapplicable(operands)) };
    let op = Op::Host(HostOp::Decode((**tokenizer).clone()));
    Ok(Value::run_time(cx.builder.emit(op, vec![ids.id], Type::Host(Kind::Str), cx.site.span), Kind::Str))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(value: &Value) -> String {
        let joined = |parts: Vec<String>| parts.join(" ");
        match value {
            Value::List(items) => format!("[{}]", joined(items.iter().map(outline).collect())),
            Value::Record(fields) => {
                format!(
                    "{{{}}}",
                    joined(fields.iter().map(|(key, field)| format!("{key}{}", outline(field))).collect())
                )
            }
            _ => "!".to_owned(),
        }
    }

    fn nest(keys: &[&str]) -> String {
        outline(&nested(keys.iter().map(|key| (*key, Value::None)).collect(), 0))
    }

    #[test]
    fn keys_nest_at_their_dots() {
        assert_eq!(nest(&["h.1.w", "h.0.w", "h.0.b", "a"]), "{a! h[{b! w!} {w!}]}");
    }

    #[test]
    fn numbers_with_gaps_stay_keys_and_sort_by_value() {
        assert_eq!(nest(&["net.10", "net.2", "net.0"]), "{net{0! 2! 10!}}");
    }

    #[test]
    fn a_key_that_another_extends_stays_whole() {
        assert_eq!(nest(&["m.w.scale", "m.w"]), "{m{w! w.scale!}}");
    }
}
