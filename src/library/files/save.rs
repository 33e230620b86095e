//! `save`: the names and types of what it writes.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use tl_kernels::DType;
use tl_runtime::files::{Saved, check_save};
use tl_runtime::host::HostOp;
use tl_runtime::value::Kind;

use super::canonical_path;
use super::keys::keyed_parts;
use crate::ir::Op;
use crate::library::{Context, Result, Value};

pub(super) fn save(cx: &mut Context, [path, value]: &[Value; 2]) -> Result<Value> {
    let mut leaves = Vec::new();
    collect_leaves(value, None, &mut leaves);
    let saved = leaves.iter().map(|(name, leaf)| saved_type(cx, name.clone(), leaf)).collect::<Result<Rc<[_]>>>()?;
    let mut seen = HashSet::new();
    if let Some(name) = leaves.iter().filter_map(|(name, _)| name.as_ref()).find(|name| !seen.insert(*name)) {
        return Err(cx.complaint(format!("would write two values under the name `{name}`")).help("rename one of them"));
    }
    let constant = if let Value::Str(path) = path { Some(&**path) } else { None };
    constant.map(|path| check_save(path, &saved)).transpose().map_err(|error| cx.host_error(error))?;
    cx.saves.add_save(constant.map(|path| canonical_path(cx, path)), saved);
    let operands =
        [path].into_iter().chain(leaves.iter().map(|(_, leaf)| *leaf)).map(|value| cx.operand(value)).collect();
    cx.push(Op::Host(HostOp::Save(leaves.into_iter().map(|(name, _)| name).collect())), operands, Vec::new());
    cx.effects += 1;
    Ok(Value::None)
}

fn collect_leaves<'a>(tree: &'a Value, key: Option<&str>, leaves: &mut Vec<(Option<Arc<str>>, &'a Value)>) {
    match keyed_parts(tree, key) {
        Some(parts) => parts.iter().for_each(|(key, part)| collect_leaves(part, Some(key), leaves)),
        None => leaves.push((key.map(Arc::from), tree)),
    }
}

fn saved_type(cx: &Context, name: Option<Arc<str>>, leaf: &Value) -> Result<Saved> {
    let (dtype, shape) = match (leaf, leaf.kind()) {
        (Value::Tensor(tensor), _) => {
            (tensor.dtype, tensor.shape.iter().map(|size| size.as_constant().map(|size| size as usize)).collect())
        }
        (_, Some(Kind::Bool)) => (DType::Bool, Vec::new()),
        (_, Some(Kind::Int)) => (DType::I64, Vec::new()),
        (_, Some(Kind::Float)) => (DType::F64, Vec::new()),
        (_, kind) => {
            let subject = name.map_or("this".to_owned(), |name| format!("`{name}`"));
            let error = cx.complaint(format!("writes tensors and numbers, but {subject} is {}", cx.describe(leaf)));
            return Err(error.help(if kind.is_some() { "`utf8(text)` gives a tensor" } else { "leave it out" }));
        }
    };
    Ok(Saved { name, dtype, shape })
}
