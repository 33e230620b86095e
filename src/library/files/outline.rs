//! Takes a value apart into an outline and its leaves, for a host operation that writes all of it.

use std::sync::Arc;

use tl_runtime::value::Tree;

use crate::library::{Context, Result, Value};

/// Each list of strings is one leaf. A dtype or a device becomes its name.
pub(super) fn tree_of(cx: &mut Context, value: &Value) -> Result<Tree<Value>> {
    Ok(match value {
        Value::None => Tree::None,
        Value::List(items) if !items.is_empty() && value.is_list_of_strings() => Tree::Leaf(cx.expect_strings(value)?),
        Value::List(items) => Tree::List(items.iter().map(|item| tree_of(cx, item)).collect::<Result<_>>()?),
        Value::Record(fields) => {
            let fields = fields.iter().map(|(key, field)| Ok((Arc::from(&**key), tree_of(cx, field)?)));
            Tree::Record(fields.collect::<Result<_>>()?)
        }
        Value::DType(_) | Value::ComplexDType(_) | Value::Device(_) | Value::Type(_) => {
            Tree::Leaf(cx.joined(std::slice::from_ref(value))?)
        }
        _ if value.kind().is_some() || value.as_tensor().is_some() => Tree::Leaf(value.clone()),
        _ => {
            let help = match value {
                Value::Sequence(_) => "make a list of it with `list(...)`",
                Value::Complex(_) => "a .npy file holds one, and any file holds `view_as_real(z)`",
                _ => "leave it out",
            };
            return Err(cx.complaint(format!("cannot write {}", cx.describe(value))).help(help));
        }
    })
}

/// Adds the leaves to `operands`.
pub(super) fn outline_of(tree: &Tree<Value>, operands: &mut Vec<Value>) -> Tree<()> {
    tree.map(&mut |leaf| operands.push(leaf.clone()))
}
