//! What writes values out: `save`, `to_json` and `plot`.

use std::sync::Arc;

use tl_runtime::files::{Chart, Format, LeafType, Save, check_save};
use tl_runtime::host::HostOp;
use tl_runtime::value::{Kind, Tree};

use super::canonical_path;
use super::outline::{outline_of, tree_of};
use crate::ir::Op;
use crate::library::{Context, Result, Value};

pub(super) fn save(cx: &mut Context, [path, value, appends]: &[Value; 3]) -> Result<Value> {
    let may_be_npy = !matches!(path, Value::Str(path) if Format::to_save(path) != Some(Format::Npy));
    let parts = value.as_complex().filter(|_| may_be_npy).map(|z| z.named().map(|(key, it)| (key.into(), it.clone())));
    let value = &parts.map_or_else(|| value.clone(), |parts| Value::record(parts.collect()));
    let (tree, appends) = (tree_of(cx, value)?, matches!(appends, Value::Bool(true)));
    if let Value::Str(path) = path {
        let (_, saved) = check_save(path, &tree.map(&mut leaf_type), appends).map_err(|error| cx.host_error(error))?;
        cx.saves.add_save(Some(canonical_path(cx, path)), saved.into());
    } else {
        cx.saves.add_save(None, [].into());
    }
    let mut operands = vec![path.clone()];
    let outline = outline_of(&tree, &mut operands);
    Ok(write(cx, HostOp::Save(Arc::new(Save { outline, appends })), &operands))
}

fn leaf_type(leaf: &Value) -> LeafType {
    match (leaf, leaf.kind()) {
        (Value::Tensor(tensor), _) => {
            let sizes = tensor.shape.iter().map(|size| size.as_constant().map(|size| size as usize));
            LeafType::Tensor(tensor.dtype, sizes.collect())
        }
        (_, Some(Kind::Strings) | None) => LeafType::Strings(None),
        (_, Some(kind)) => LeafType::Plain(kind),
    }
}

fn write(cx: &mut Context, op: HostOp, operands: &[Value]) -> Value {
    let operands = cx.operands(operands);
    cx.push(Op::Host(op), operands, Vec::new());
    cx.effects += 1;
    Value::None
}

pub(super) fn to_json(cx: &mut Context, [value]: &[Value; 1]) -> Result<Value> {
    let (tree, mut operands): (Tree<Value>, _) = (tree_of(cx, value)?, Vec::new());
    let op = HostOp::ToJson(Arc::new(outline_of(&tree, &mut operands)));
    Ok(cx.emit_host(op, &operands, Kind::Str))
}

/// `series` is a record of 1-d tensors, and `x` is `none` or a tensor as long as each of them.
pub(super) fn plot(cx: &mut Context, [path, series, x, title, log]: &[Value; 5]) -> Result<Value> {
    let Value::Record(series) = series else { return Err(cx.needs("a record", series)) };
    if let Value::Str(path) = path {
        Chart::check_path(path).map_err(|error| cx.host_error(error))?;
        cx.saves.add_save(Some(canonical_path(cx, path)), [].into());
    }
    let operands = [path, title, log].into_iter().chain(series.values()).chain(Some(x).filter(|x| !x.is_none()));
    let names = series.keys().map(|name| Arc::from(&**name)).collect();
    Ok(write(cx, HostOp::Plot(names), &Vec::from_iter(operands.cloned())))
}
