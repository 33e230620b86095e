//! Type checks and coercions for the arguments of operations.

use std::rc::Rc;
use std::sync::Arc;

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::host::{HostOp, UnaryOp};
use tl_runtime::value::Kind;

use super::builtins::{Intrinsic, intrinsics};
use super::value::List;
use super::{Cause, Context, Demand, Error, Result, Tensor, Value};
use crate::ir::Size;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![kind, is_constant, constant, number, item, describe, fail];

impl Context {
    /// "`role` must be `wanted`, but this is ..."
    pub fn mismatch(&self, role: &str, wanted: &str, found: &Value) -> Error {
        self.error(format!("{role} must be {wanted}, but this is {}", self.describe(found)))
    }

    /// "`operation` needs `wanted`, but got ..."
    pub(super) fn needs(&self, wanted: &str, found: &Value) -> Error {
        self.complaint(format!("needs {wanted}, but got {}", self.describe(found)))
    }

    pub(super) fn inapplicable(&self, operands: &[Value]) -> Error {
        let found: Vec<String> = operands.iter().map(|operand| self.describe(operand)).collect();
        self.complaint(format!("does not apply to {}", found.join(" and ")))
    }

    /// The error for a run-time number or string where only a constant will do.
    pub fn needs_constant(&self, role: &str, found: &Value) -> Error {
        let newest = found.as_size().and_then(|size| size.symbols().max()).or(found.id());
        let reason = format!("{role} must be a constant, but changes with the iteration");
        let fix = "use the same constant on every iteration, or move this part out of the loop";
        self.error(format!("{role} must be a constant, but is known only when the program runs"))
            .note("constants are literals, `arg` values, JSON files, sizes in files, and what is computed from them")
            .because(newest.map_or(Cause::Program, |newest| Cause::NeedsConstant(newest.index())))
            .demanding(Demand { span: self.site.span, reason, fix })
    }

    /// The number in a 0-d tensor. Any other value is left as it is.
    pub(super) fn unwrap_scalar(&mut self, value: &Value) -> Result<Value> {
        match value {
            Value::Tensor(tensor) if tensor.rank() == 0 => {
                if self.grad_depth > 0 && tensor.dtype.is_float() {
                    self.tensors_as_numbers.insert(self.site.span);
                }
                self.item(tensor)
            }
            other => Ok(other.clone()),
        }
    }

    /// `value` as a number or string of this kind. A 0-d tensor serves as a number, and an int as a float.
    pub fn expect_kind(&mut self, value: &Value, kind: Kind, role: &str) -> Result<Value> {
        let scalar = self.unwrap_scalar(value)?;
        match scalar.kind() {
            Some(found) if found == kind => Ok(scalar),
            Some(Kind::Int) if kind == Kind::Float => self.host(HostOp::Unary(UnaryOp::ToFloat), &[scalar]),
            found => {
                let wanted = if kind == Kind::Int { "an int".to_owned() } else { format!("a {kind}") };
                let rounds = (found, kind) == (Some(Kind::Float), Kind::Int);
                Err(self.mismatch(role, &wanted, value).help_if(rounds.then_some("`//` and `int(x)` give ints")))
            }
        }
    }

    /// A bool, or the one element of a bool tensor.
    pub fn expect_condition(&mut self, value: &Value, role: &str) -> Result<Value> {
        match value {
            Value::Tensor(tensor) if tensor.dtype == DType::Bool => self.item(tensor),
            _ if value.kind() == Some(Kind::Bool) => Ok(value.clone()),
            _ if matches!(value, Value::List(_)) || value.kind().is_some_and(|kind| !kind.is_number()) => {
                Err(self.mismatch(role, "a bool", value).help("write `len(x) > 0`"))
            }
            _ => Err(self.mismatch(role, "a bool", value).help("compare it, as in `x != 0` or `x != none`")),
        }
    }

    pub fn expect_int(&mut self, value: &Value, role: &str) -> Result<Size> {
        Ok(self.expect_kind(value, Kind::Int, role)?.as_size().expect("an int has a normal form"))
    }

    pub(super) fn expect_constant_int(&mut self, value: &Value, role: &str) -> Result<i64> {
        match self.expect_kind(value, Kind::Int, role)? {
            Value::Int(constant) => Ok(constant),
            other => Err(self.needs_constant(role, &other)),
        }
    }

    pub(super) fn expect_constant_str(&mut self, value: &Value, role: &str) -> Result<Arc<str>> {
        match self.expect_kind(value, Kind::Str, role)? {
            Value::Str(text) => Ok(text),
            other => Err(self.needs_constant(role, &other)),
        }
    }

    /// Takes `value` as one of `rank` dimensions. A negative dimension counts from the end.
    pub(super) fn expect_dimension(&mut self, value: &Value, rank: usize) -> Result<usize> {
        let dimension = self.expect_constant_int(value, "a dimension")?;
        let count = rank as i64;
        if (-count..count).contains(&dimension) {
            return Ok(dimension.rem_euclid(count) as usize);
        }
        Err(match rank {
            0 => self.complaint(format!("got the dimension {dimension}, but a 0-d tensor has none")),
            _ => self.complaint(format!("needs a dimension from {} to {}, but got {dimension}", -count, count - 1)),
        })
    }

    pub(super) fn expect_tensor(&self, value: &Value) -> Result<Tensor> {
        value.as_tensor().cloned().ok_or_else(|| self.needs("a tensor", value))
    }

    pub(super) fn expect_list(&self, value: &Value) -> Result<Rc<List>> {
        match value {
            Value::List(items) => Ok(items.clone()),
            _ => Err(self.needs("a list", value)),
        }
    }

    pub fn expect_dtype(&self, value: &Value, role: &str) -> Result<DType> {
        match value {
            Value::DType(dtype) => Ok(*dtype),
            _ => {
                let names = DType::ALL.map(DType::name).join(", ");
                Err(self.mismatch(role, "a dtype", value).help(format!("the dtypes are {names}")))
            }
        }
    }

    pub fn expect_device(&self, value: &Value, role: &str) -> Result<DeviceId> {
        match value {
            Value::Device(device) => Ok(*device),
            _ => Err(self.mismatch(role, "a device", value).help("write `cpu`, `cuda` or `cuda(1)`, without quotes")),
        }
    }
}

/// `"tensor"`, `"int"`, `"list"` and so on.
fn kind(_: &mut Context, [value]: &[Value; 1]) -> Result<Value> {
    Ok(Value::str(value.type_name()))
}

fn is_constant(_: &mut Context, [value]: &[Value; 1]) -> Result<Value> {
    Ok(Value::Bool(value.id().is_none()))
}

/// Returns `value`, which must be a constant. `role` names it in the error.
fn constant(cx: &mut Context, [value, role]: &[Value; 2]) -> Result<Value> {
    let role = cx.expect_constant_str(role, "a message")?;
    if value.id().is_some() { Err(cx.needs_constant(&role, value)) } else { Ok(value.clone()) }
}

/// A number, or the one in a 0-d tensor.
fn number(cx: &mut Context, [value]: &[Value; 1]) -> Result<Value> {
    Some(cx.unwrap_scalar(value)?).filter(Value::is_number).ok_or_else(|| cx.needs("a number", value))
}

fn item(cx: &mut Context, [tensor]: &[Value; 1]) -> Result<Value> {
    cx.item(&cx.expect_tensor(tensor)?)
}

fn describe(cx: &mut Context, [value]: &[Value; 1]) -> Result<Value> {
    Ok(Value::str(&cx.describe(value)))
}

/// A compile error. The complaint follows the name of the function that the user called; `help` may be `none`.
fn fail(cx: &mut Context, [complaint, help]: &[Value; 2]) -> Result<Value> {
    let complaint = cx.expect_constant_str(complaint, "a message")?;
    let help = if help.is_none() { None } else { Some(cx.expect_constant_str(help, "a message")?.to_string()) };
    Err(cx.complaint(complaint).help_if(help))
}
