//! `load`. Its type comes from `like=`, or else from an earlier `save`, or else from the file as it is now.

use std::rc::Rc;
use std::sync::Arc;

use tl_kernels::DType;
use tl_runtime::files::{Column, Contents, Expected, Extent, Format, Json, Load, Saved, StoredType, TableOptions};
use tl_runtime::host::HostOp;
use tl_runtime::value::Constant;

use super::keys::{keyed_parts, nested};
use super::table_options::table_options;
use super::{Observation, canonical_path};
use crate::ir::{Size, Type};
use crate::library::{Context, Result, Value};

/// One call of `load`.
struct Loading<'a> {
    path: &'a Value,
    options: TableOptions,
}

pub(super) fn load(cx: &mut Context, [path, like, options @ ..]: &[Value; 8]) -> Result<Value> {
    let loading = Loading { path, options: table_options(cx, options)? };
    let format = match path {
        Value::Str(path) => Some(Format::to_load(path, &loading.options).map_err(|error| cx.host_error(error))?),
        _ => None,
    };
    match (path, format) {
        _ if !like.is_none() => loading.like(cx, like, None, &[]),
        (Value::Str(path), Some(format)) => match cx.saves.last_to(&canonical_path(cx, path)) {
            Some(saved) => loading.as_saved(cx, format, &saved),
            None => loading.as_on_disk(cx, path),
        },
        _ => Err(cx
            .needs_constant("the path of `load`", path)
            .avoided_by("give the file's type with `like=`, so that `load` takes a run-time path")
            .help("`load(path, like=value)` takes any path, and gives the structure and sizes of `value`")),
    }
}

impl Loading<'_> {
    fn as_on_disk(&self, cx: &mut Context, path: &str) -> Result<Value> {
        let contents = cx.environment.files.inspect(path, &self.options).map_err(|error| {
            let may_be_saved = cx.saves.has_run_time_path() && cx.environment.files.exists(path) == Ok(false);
            let help = "if the program saves it under a name made at run time, write `load(path, like=value)`";
            cx.host_error(error).help_if(may_be_saved.then_some(help))
        })?;
        let (path, options) = (path.to_owned(), self.options.clone());
        cx.observations.push(Observation::Contents { path, options, contents: contents.clone() });
        let saved =
            |name, StoredType { dtype, shape }| Saved { name, dtype, shape: shape.into_iter().map(Some).collect() };
        match contents {
            Contents::Text(text) => Ok(Value::str(&text)),
            Contents::Json(json) => cx.within_limits(from_json(&json)),
            Contents::Tensor(stored) => self.tensor(cx, &saved(None, stored)),
            Contents::Tensors(stored) => {
                self.tree(cx, &Vec::from_iter(stored.into_iter().map(|(name, stored)| saved(Some(name), stored))))
            }
        }
    }

    fn as_saved(&self, cx: &mut Context, format: Format, saved: &[Saved]) -> Result<Value> {
        let [only @ Saved { name: None, shape, .. }] = saved else { return self.tree(cx, saved) };
        let (dtype, shape) = match format {
            Format::Table { .. } => (self.options.dtype.unwrap_or(DType::F32), self.saved_table_shape(cx, shape)?),
            Format::Png | Format::Jpeg => (DType::U8, vec![shape[0], shape[1], Some(3)]),
            _ => (only.dtype, shape.clone()),
        };
        self.tensor(cx, &Saved { name: None, dtype, shape })
    }

    /// The shape that these options read from the table that a tensor of this `shape` was saved as.
    fn saved_table_shape(&self, cx: &Context, shape: &[Option<usize>]) -> Result<Vec<Option<usize>>> {
        let columns = self.options.columns.as_deref();
        if columns.unwrap_or_default().iter().any(|column| matches!(column, Column::Name(_))) {
            let error = cx.error("`save` writes no header, so this table's columns have no names");
            return Err(error.help("pick them by position, as in `columns=[0, 2]`"));
        }
        let height = shape[0].map(|rows| rows.saturating_sub(usize::from(self.options.header == Some(true))));
        let width = columns.map_or(shape.get(1).copied().unwrap_or(Some(1)), |columns| Some(columns.len()));
        Ok(vec![height, width])
    }

    fn tree(&self, cx: &mut Context, tensors: &[Saved]) -> Result<Value> {
        let flat = tensors.iter().map(|saved| Ok((saved.name.as_deref().unwrap_or_default(), self.tensor(cx, saved)?)));
        let tree = nested(flat.collect::<Result<_>>()?, 0);
        cx.within_limits(tree)
    }

    /// A size that is not known now becomes a new run-time size, since the saved one may be out of scope.
    fn tensor(&self, cx: &mut Context, Saved { name, dtype, shape }: &Saved) -> Result<Value> {
        let extents = shape.iter().map(|size| size.map_or(Extent::Found, Extent::Fixed)).collect();
        let (mut found, mut sizes) = (Vec::new(), Vec::new());
        for size in shape {
            sizes.push(match size {
                Some(size) => Size::from(*size as i64),
                None => {
                    let symbol = cx.builder.values.add(Type::INT);
                    cx.mark_as_size(symbol, None);
                    found.push(symbol);
                    symbol.into()
                }
            });
        }
        cx.check_shape(&sizes)?;
        let op = self.op(name.clone(), Expected::Tensor(*dtype, extents), None);
        Ok(Value::Tensor(cx.emit_host_tensor(op, std::slice::from_ref(self.path), found, *dtype, sizes)))
    }

    /// The part of the file with this key, typed as `like` is. `lists` has the key and length of each list around it.
    fn like(&self, cx: &mut Context, like: &Value, key: Option<&str>, lists: &[(Arc<str>, usize)]) -> Result<Value> {
        if let Some(parts) = keyed_parts(like, key) {
            let mut lists = lists.to_vec();
            lists.extend(matches!(like, Value::List(_)).then(|| (key.unwrap_or_default().into(), parts.len())));
            let loaded = parts.iter().map(|(key, part)| self.like(cx, part, Some(key), &lists));
            return Ok(like.with_parts(loaded.collect::<Result<_>>()?));
        }
        let op = |expected| self.op(key.map(Arc::from), expected, Some(lists.to_vec()));
        let mut operands = vec![self.path.clone()];
        let Value::Tensor(tensor) = like else {
            let kind = like.kind().ok_or_else(|| cx.needs("tensors, numbers or strings in `like`", like))?;
            return Ok(cx.emit_host(op(Expected::Plain(kind)), &operands, kind));
        };
        let mut extents = Vec::new();
        for size in &tensor.shape {
            extents.push(size.as_constant().map_or(Extent::Given, |size| Extent::Fixed(size as usize)));
            operands.extend(size.as_constant().is_none().then(|| cx.int(size)));
        }
        let (op, shape) = (op(Expected::Tensor(tensor.dtype, extents)), tensor.shape.clone());
        let home = cx.annotation.or(tensor.home);
        Ok(Value::Tensor(cx.annotated(home, |cx| cx.emit_host_tensor(op, &operands, Vec::new(), tensor.dtype, shape))))
    }

    fn op(&self, name: Option<Arc<str>>, expected: Expected, like: Option<Vec<(Arc<str>, usize)>>) -> HostOp {
        HostOp::Load(Arc::new(Load { name, expected, options: self.options.clone(), like }))
    }
}

fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::None,
        Json::Scalar(Constant::Str(text)) => Value::str(text),
        Json::Scalar(number) => Value::from_constant(number.clone()),
        Json::Array(items) => Value::list(items.iter().map(from_json).collect()),
        Json::Object(fields) => {
            Value::record(fields.iter().map(|(key, json)| (Rc::from(&**key), from_json(json))).collect())
        }
    }
}
