//! Indexing strings, and the intrinsic behind their methods.

use tl_runtime::host::{HostOp, TextOp};
use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::slices::Slice;
use super::{Context, Key, Result, Value};
use crate::ir::Size;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![text];

impl Context {
    pub(super) fn character_count(&mut self, text: &Value) -> Result<Size> {
        let count = self.host(HostOp::Text(TextOp::Len), std::slice::from_ref(text))?;
        self.as_length(&count)
    }

    pub(super) fn characters(&mut self, text: &Value) -> Result<Value> {
        if let Value::Str(text) = text {
            self.check_item_count(text.chars().count())?;
        }
        self.host(HostOp::Text(TextOp::Characters), std::slice::from_ref(text))
    }

    /// `text[key]`, for an index or a slice.
    pub(super) fn substring(&mut self, text: &Value, key: &Key) -> Result<Value> {
        let count = self.character_count(text)?;
        let Slice { start, length, step } = match key {
            Key::Slice(bounds) => self.slice(bounds, &count)?,
            Key::Value(index) => {
                let index = self.expect_int(index, "a string's index")?;
                Slice { start: self.position(&index, &count)?, length: 1.into(), step: 1.into() }
            }
            Key::Ellipsis => return Ok(text.clone()),
        };
        let [start, length, step] = [start, length, step].map(|size| self.int(&size));
        self.host(HostOp::Text(TextOp::Slice), &[text.clone(), start, length, step])
    }
}

/// Applies the [`TextOp`] of this name. The caller has checked the operands' kinds.
fn text(cx: &mut Context, [name, operands]: &[Value; 2]) -> Result<Value> {
    let name = cx.expect_constant_str(name, "an operation")?;
    let op = *TextOp::ALL.iter().find(|op| op.name() == &*name).expect("the library names an operation");
    let operands = cx.expect_list(operands)?;
    let ([separator, items], TextOp::Join) = (&operands[..], op) else { return cx.host(HostOp::Text(op), &operands) };
    // A string is joined as its characters are.
    let items = if items.kind() == Some(Kind::Str) { cx.characters(items)? } else { items.clone() };
    if let (Value::Str(_), Value::List(parts), true) = (separator, &items, items.is_list_of_strings()) {
        let pieces = parts.iter().flat_map(|part| [separator.clone(), part.clone()]).skip(1);
        return cx.host(HostOp::Concat, &Vec::from_iter(pieces));
    }
    let items = cx.expect_strings(&items)?;
    cx.host(HostOp::Text(op), &[separator.clone(), items])
}
