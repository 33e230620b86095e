//! `str[n]`: a list of strings whose length only the run knows. A list of strings becomes one where it meets one.

use tl_kernels::DType;
use tl_runtime::host::{BinaryOp, HostOp, ListOp};
use tl_runtime::value::{Constant, Kind, Strings};

use super::builtins::{Intrinsic, intrinsics};
use super::slices::Slice;
use super::{Context, Key, Result, Tensor, Value};
use crate::ir::{Size, Type};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![strings, unique_strings];

impl Context {
    /// `value` as a `str[n]`, if it is one or is a list of strings.
    pub fn expect_strings(&mut self, value: &Value) -> Result<Value> {
        let items = match value {
            _ if value.is_strings() => return Ok(value.clone()),
            Value::List(items) => items,
            _ => return Err(self.needs("a list of strings", value)),
        };
        if let Some(other) = items.iter().find(|item| item.kind() != Some(Kind::Str)) {
            return Err(self.needs("strings", other).help("`str(x)` gives any value's text"));
        }
        let constants = items.iter().map(|item| if let Value::Str(text) = item { Some(text.clone()) } else { None });
        let Some(constants) = constants.collect::<Option<Vec<_>>>() else {
            return Ok(self.emit_host(HostOp::List(ListOp::Make), items, Kind::Strings));
        };
        self.count_ir_bytes(size_of_val(&constants[..]));
        let constant = Constant::Strings(Strings::collect(constants).map_err(|error| self.host_error(error))?);
        Ok(Value::run_time(self.builder.emit_constant(constant, self.site.span), Kind::Strings))
    }

    pub(super) fn string_count(&mut self, strings: &Value) -> Result<Size> {
        let count = self.host(HostOp::List(ListOp::Len), std::slice::from_ref(strings))?;
        self.as_length(&count)
    }

    /// `left + right`
    pub fn extended(&mut self, left: &Value, right: &Value) -> Result<Value> {
        let operands = [self.expect_strings(left)?, self.expect_strings(right)?];
        self.host(HostOp::List(ListOp::Extend), &operands)
    }

    /// `strings[key]`
    pub(super) fn string_at(&mut self, strings: &Value, key: &Key) -> Result<Value> {
        match key {
            Key::Slice(bounds) => {
                let count = self.string_count(strings)?;
                let slice = self.slice(bounds, &count)?;
                self.sublist(strings, slice)
            }
            Key::Value(Value::Tensor(chosen)) if chosen.rank() > 0 => self.chosen_strings(strings, chosen),
            Key::Value(index) => {
                let index = self.expect_kind(index, Kind::Int, "a list's index")?;
                self.host(HostOp::List(ListOp::Item), &[strings.clone(), index])
            }
            Key::Ellipsis => Ok(strings.clone()),
        }
    }

    pub(super) fn sublist(&mut self, strings: &Value, Slice { start, length, step }: Slice) -> Result<Value> {
        let [start, length, step] = [start, length, step].map(|size| self.int(&size));
        self.host(HostOp::List(ListOp::Slice), &[strings.clone(), start, length, step])
    }

    /// The strings at some indices, or where a mask is true.
    pub(super) fn chosen_strings(&mut self, strings: &Value, chosen: &Tensor) -> Result<Value> {
        let (strings, tensor) = (self.expect_strings(strings)?, Value::Tensor(chosen.clone()));
        if chosen.rank() != 1 || chosen.dtype.is_float() {
            return Err(self.mismatch("a tensor that indexes strings", "1-d, of integers or bools", &tensor));
        }
        if chosen.dtype == DType::Bool {
            let counts = [chosen.shape[0].clone(), self.string_count(&strings)?].map(|count| self.int(&count));
            let fits = self.arithmetic(BinaryOp::Eq, &counts[0], &counts[1])?;
            self.require(&fits, "a mask of {} bools cannot choose among {} strings", &counts)?;
        }
        Ok(self.emit_host(HostOp::List(ListOp::Take), &[strings, tensor], Kind::Strings))
    }

    /// `part in strings`
    pub(super) fn has_string(&mut self, strings: &Value, part: &Value) -> Result<Value> {
        let part = self.expect_kind(part, Kind::Str, "what is looked for among strings")?;
        self.host(HostOp::List(ListOp::Contains), &[strings.clone(), part])
    }

    /// Makes each list of strings in `tree` a `str[n]`. An empty list stays as it is.
    pub(super) fn with_strings(&mut self, tree: &Value) -> Result<Value> {
        match tree.parts() {
            Some(parts) if !parts.is_empty() && tree.is_list_of_strings() => self.expect_strings(tree),
            Some(parts) => {
                Ok(tree.with_parts(parts.into_iter().map(|part| self.with_strings(part)).collect::<Result<_>>()?))
            }
            None => Ok(tree.clone()),
        }
    }
}

fn strings(cx: &mut Context, [items]: &[Value; 1]) -> Result<Value> {
    cx.expect_strings(items)
}

/// The different strings, sorted, and the position of each item among those.
fn unique_strings(cx: &mut Context, [items]: &[Value; 1]) -> Result<Value> {
    let items = cx.expect_strings(items)?;
    let (count, different) = (cx.string_count(&items)?, cx.builder.values.add(Type::Host(Kind::Strings)));
    let inverse = cx.emit_host_tensor(HostOp::Unique, &[items], vec![different], DType::I64, vec![count]);
    Ok(Value::list(vec![Value::run_time(different, Kind::Strings), Value::Tensor(inverse)]))
}
