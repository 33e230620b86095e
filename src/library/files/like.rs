//! Reads a file or a JSON text as the structure and the types that `like=` gives, an item at a time.

use std::sync::Arc;

use tl_kernels::DType;
use tl_runtime::files::{Expected, Extent, Fields, Load, TableOptions};
use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::Kind;

use super::keys::keyed_parts;
use crate::ir::Size;
use crate::library::{Context, Result, TypeValue, Value};

/// One call of `load` or `parse_json`.
pub(super) struct Reading<'a> {
    /// The path or the text.
    pub source: &'a Value,
    pub op: fn(Arc<Load>) -> HostOp,
    pub options: TableOptions,
}

/// The key and the length of each list that an item is in.
type Lists<'a> = &'a [(Arc<str>, usize)];

impl Reading<'_> {
    pub fn like(&self, cx: &mut Context, like: &Value) -> Result<Value> {
        let mut fields = Vec::new();
        collect_fields(cx, like, None, &mut fields)?;
        self.part(cx, like, None, &[], &fields.into())
    }

    fn part(&self, cx: &mut Context, like: &Value, key: Option<&str>, lists: Lists, fields: &Fields) -> Result<Value> {
        if let Some(parts) = keyed_parts(like, key) {
            let mut lists = lists.to_vec();
            lists.extend(matches!(like, Value::List(_)).then(|| (key.unwrap_or_default().into(), parts.len())));
            let loaded = parts.iter().map(|(key, part)| self.part(cx, part, Some(key), &lists, fields));
            return Ok(like.with_parts(loaded.collect::<Result<_>>()?));
        }
        let (name, like_lists, options) = (key.map(Arc::from), Some(lists.to_vec()), self.options.clone());
        let load = Load { name, expected: expected(cx, like)?, options, like: like_lists, fields: fields.clone() };
        let sizes = like.as_tensor().map_or(&[][..], |tensor| &tensor.shape);
        let home = cx.annotation.or(like.as_tensor().and_then(|tensor| tensor.home));
        let item = cx.annotated(home, |cx| self.item(cx, load, sizes))?;
        if let Some(TypeValue::Strings(Some(wanted))) = like.as_type() {
            let count = cx.string_count(&item)?;
            let counts = [cx.int(&count), Value::count(wanted)];
            let fits = cx.arithmetic(BinaryOp::Eq, &counts[0], &counts[1])?;
            cx.require(&fits, "there are {} strings where `like` has {}", &counts)?;
        }
        Ok(item)
    }

    /// A tensor that a file is known to have. A size that is not known now becomes a new run-time size.
    pub fn stored(
        &self,
        cx: &mut Context,
        name: Option<Arc<str>>,
        dtype: DType,
        shape: &[Option<usize>],
    ) -> Result<Value> {
        let (expected, options) = (Expected::Tensor(dtype, extents(shape)), self.options.clone());
        self.item(cx, Load { name, expected, options, like: None, fields: Fields::default() }, &[])
    }

    /// `given` has the size in the place of each [`Extent::Given`].
    fn item(&self, cx: &mut Context, load: Load, given: &[Size]) -> Result<Value> {
        let (expected, op, mut operands) =
            (load.expected.clone(), (self.op)(Arc::new(load)), vec![self.source.clone()]);
        let (dtype, extents) = match expected {
            Expected::Plain(kind) => return Ok(cx.emit_host(op, &operands, kind)),
            Expected::Tensor(dtype, extents) => (dtype, extents),
        };
        let (mut found, mut shape) = (Vec::new(), Vec::new());
        for (axis, extent) in extents.into_iter().enumerate() {
            shape.push(match extent {
                Extent::Fixed(size) => Size::from(size as i64),
                Extent::Given => {
                    operands.push(cx.int(&given[axis]));
                    given[axis].clone()
                }
                Extent::Found => {
                    found.push(cx.new_size());
                    found[found.len() - 1].into()
                }
            });
        }
        cx.check_shape(&shape)?;
        Ok(Value::Tensor(cx.emit_host_tensor(op, &operands, found, dtype, shape)))
    }
}

fn collect_fields(cx: &Context, like: &Value, key: Option<&str>, fields: &mut Vec<(Arc<str>, Expected)>) -> Result<()> {
    match (keyed_parts(like, key), key) {
        (Some(parts), _) => parts.iter().try_for_each(|(key, part)| collect_fields(cx, part, Some(key), fields)),
        (None, Some(key)) => expected(cx, like).map(|expected| fields.push((key.into(), expected))),
        (None, None) => Ok(()),
    }
}

fn expected(cx: &Context, like: &Value) -> Result<Expected> {
    Ok(match (like, like.as_type(), like.kind()) {
        (Value::Tensor(tensor), ..) => {
            let extent = |size: &Size| size.as_constant().map_or(Extent::Given, |size| Extent::Fixed(size as usize));
            Expected::Tensor(tensor.dtype, tensor.shape.iter().map(extent).collect())
        }
        (_, Some(TypeValue::Tensor(dtype, shape)), _) => Expected::Tensor(dtype, extents(&shape)),
        (_, Some(TypeValue::Strings(_)), _) => Expected::Plain(Kind::Strings),
        (_, Some(TypeValue::Plain(kind)), _) | (.., Some(kind)) => Expected::Plain(kind),
        _ => return Err(cx.needs("types, tensors, numbers or strings in `like`", like)),
    })
}

fn extents(shape: &[Option<usize>]) -> Vec<Extent> {
    shape.iter().map(|size| size.map_or(Extent::Found, Extent::Fixed)).collect()
}
