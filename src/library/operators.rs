//! Dispatches each operator on the kinds of its operands.

use tl_runtime::host::{self, HostOp};
use tl_runtime::value::Kind;

use super::collections::part_at;
use super::{Context, Result, Sequence, Tensor, Value, kind_of_elements};
use crate::syntax::tree::{BinaryOp, UnaryOp};

impl Context {
    pub fn unary_operator(&mut self, op: UnaryOp, operand: &Value) -> Result<Value> {
        match op {
            UnaryOp::Not => self.expect_condition(operand, "the operand of `not`").and_then(|bool| self.not(bool)),
            UnaryOp::Negate if let Value::Complex(z) = operand => {
                self.partwise(z, |cx, part| cx.unary(host::UnaryOp::NEG, part))
            }
            UnaryOp::Negate => self.unary(host::UnaryOp::NEG, operand),
            UnaryOp::Invert => self.unary(host::UnaryOp::INVERT, operand),
        }
    }

    pub fn binary_operator(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Value> {
        let is_numeric = |value: &Value| value.is_number() || value.as_tensor().is_some();
        if let (Some(op), true) = (arithmetic(op), is_numeric(left) && is_numeric(right)) {
            return self.binary(op, left, right);
        }
        let operands = [left.clone(), right.clone()];
        match (op, left, right) {
            (BinaryOp::MatMul, Value::Tensor(a), Value::Tensor(b)) => self.matmul(a, b).map(Value::Tensor),
            (_, Value::Complex(_), other) | (_, other, Value::Complex(_))
                if is_numeric(other) || other.as_complex().is_some() =>
            {
                self.complex_operator(op, left, right)
            }
            (BinaryOp::In, ..) => self.contains(right, left),
            (BinaryOp::NotIn, ..) => self.contains(right, left).and_then(|found| self.not(found)),
            (_, Value::Tensor(_), Value::List(_)) | (_, Value::List(_), Value::Tensor(_)) => {
                Err(self.inapplicable(&operands).help("`tensor(...)` makes a tensor of a list"))
            }
            (BinaryOp::Equal, ..) => self.equal(left, right),
            (BinaryOp::NotEqual, ..) => self.equal(left, right).and_then(|equal| self.not(equal)),
            (BinaryOp::Add, Value::List(a), Value::List(b)) => {
                self.within_limits(Value::list([&a[..], &b[..]].concat()))
            }
            (BinaryOp::Add, ..) if operands.iter().all(|side| side.is_strings() || matches!(side, Value::List(_))) => {
                self.extended(left, right)
            }
            (BinaryOp::Multiply, Value::List(items), count) | (BinaryOp::Multiply, count, Value::List(items)) => {
                let count = self.expect_constant_int(count, "the number of repeats")?.max(0) as usize;
                let length = items.len().saturating_mul(count);
                self.check_item_count(length)?;
                self.within_limits(Value::list(items.iter().cycle().take(length).cloned().collect()))
            }
            (BinaryOp::Add, ..) if operands.iter().all(|side| side.kind() == Some(Kind::Str)) => self.joined(&operands),
            _ => {
                let joins = op == BinaryOp::Add && operands.iter().any(|side| side.kind() == Some(Kind::Str));
                let is_list = operands.iter().any(Value::is_list_of_strings);
                let help =
                    if is_list { "put the string in a list: `xs + [x]`" } else { "write `str(x)`, or an f-string" };
                Err(self.inapplicable(&operands).help_if(joins.then_some(help)))
            }
        }
    }

    /// `old op= operand`, which keeps a tensor's dtype and shape.
    pub fn updating_operator(&mut self, op: BinaryOp, old: &Value, operand: &Value) -> Result<Value> {
        let new = self.binary_operator(op, old, operand)?;
        match (old, &new) {
            (Value::Tensor(old), Value::Tensor(new)) => self.kept_alike(op, old, new).map(Value::Tensor),
            (Value::Complex(old), Value::Complex(new)) => self
                .partwise(new, |cx, part| cx.kept_alike(op, old.real(), &cx.expect_tensor(part)?).map(Value::Tensor)),
            (Value::Tensor(_), Value::Complex(_)) => {
                let error = self.error(format!("`{}=` cannot make a tensor complex", op.symbol()));
                Err(error.help(format!("write `x = x {} ...` to make a new tensor", op.symbol())))
            }
            _ => Ok(new),
        }
    }

    /// `new` with the dtype and shape of `old`.
    fn kept_alike(&mut self, op: BinaryOp, old: &Tensor, new: &Tensor) -> Result<Tensor> {
        let symbol = op.symbol();
        let help = format!("write `x = x {symbol} ...` to make a new tensor");
        if old.rank() != new.rank() || old.shape.iter().zip(&new.shape).any(|(old, new)| old.is(1) && !new.is(1)) {
            let shapes = format!("{} to {}", self.shape_text(&old.shape), self.shape_text(&new.shape));
            return Err(self.error(format!("`{symbol}=` cannot change a tensor's shape from {shapes}")).help(help));
        }
        if kind_of_elements(new.dtype) > kind_of_elements(old.dtype) {
            let dtypes = format!("{} to {}", old.dtype, new.dtype);
            return Err(self.error(format!("`{symbol}=` cannot change a tensor's dtype from {dtypes}")).help(help));
        }
        let message = format!("`{symbol}=` cannot change a tensor's shape from {{}} to {{}}");
        for (before, after) in old.shape.iter().zip(&new.shape) {
            self.agree(before, after, &message, &[&old.shape, &new.shape])?;
        }
        let new = self.with_equal_shape(new, old.shape.clone())?;
        self.cast(&new, old.dtype)
    }

    /// Tests for structural equality. The result is a single bool, even for lists and records.
    fn equal(&mut self, left: &Value, right: &Value) -> Result<Value> {
        let (left, right) = match (left, right) {
            (Value::None, other) | (other, Value::None) => return Ok(Value::Bool(other.is_none())),
            _ => (self.unwrap_scalar(left)?, self.unwrap_scalar(right)?),
        };
        match (&left, &right) {
            (Value::List(_), Value::List(_)) | (Value::Record(_), Value::Record(_)) => {
                let Some(pairs) = left.paired_with(&right) else { return Ok(Value::Bool(false)) };
                pairs.into_iter().try_fold(Value::Bool(true), |so_far, (a, b)| {
                    let equal = self.equal(a, b)?;
                    self.both(so_far, equal)
                })
            }
            _ if left.is_list_of_strings() && right.is_list_of_strings() => {
                let (left, right) = (self.expect_strings(&left)?, self.expect_strings(&right)?);
                self.arithmetic(host::BinaryOp::Eq, &left, &right)
            }
            (Value::Tensor(_) | Value::Complex(_) | Value::Sequence(_), _)
            | (_, Value::Tensor(_) | Value::Complex(_) | Value::Sequence(_)) => Err(self.inapplicable(&[left, right])),
            (Value::Device(_) | Value::DType(_), Value::Str(_))
            | (Value::Str(_), Value::Device(_) | Value::DType(_)) => {
                Err(self.inapplicable(&[left, right]).help("write a device or a dtype without quotes: `cuda`, `f32`"))
            }
            _ => match left.kind().zip(right.kind()).and_then(|(a, b)| a.common(b)) {
                Some(_) => self.arithmetic(host::BinaryOp::Eq, &left, &right),
                None => Ok(Value::Bool(left.is_identical(&right))),
            },
        }
    }

    fn contains(&mut self, whole: &Value, part: &Value) -> Result<Value> {
        let items = match whole {
            Value::List(items) if let Some(found) = self.contains_by_hash(items, part)? => return Ok(found),
            Value::List(_) | Value::Sequence(_) => self.all_items(&Sequence::Of(whole.clone()))?,
            Value::Record(_) => {
                let key = self.expect_key(part)?;
                return Ok(Value::Bool(part_at(whole, &key).is_ok()));
            }
            _ if whole.is_strings() => return self.has_string(whole, part),
            _ => return self.host(HostOp::In, &[part.clone(), whole.clone()]),
        };
        let absent = items.iter().try_fold(Value::Bool(true), |so_far, item| {
            let differs = self.equal(item, part).and_then(|equal| self.not(equal))?;
            self.both(so_far, differs)
        })?;
        self.not(absent)
    }
}

fn arithmetic(op: BinaryOp) -> Option<host::BinaryOp> {
    Some(match op {
        BinaryOp::Add => host::BinaryOp::Add,
        BinaryOp::Subtract => host::BinaryOp::Sub,
        BinaryOp::Multiply => host::BinaryOp::Mul,
        BinaryOp::Divide => host::BinaryOp::Div,
        BinaryOp::FloorDivide => host::BinaryOp::FloorDiv,
        BinaryOp::Remainder => host::BinaryOp::Mod,
        BinaryOp::Power => host::BinaryOp::Pow,
        BinaryOp::BitAnd => host::BinaryOp::BitAnd,
        BinaryOp::BitOr => host::BinaryOp::BitOr,
        BinaryOp::BitXor => host::BinaryOp::BitXor,
        BinaryOp::ShiftLeft => host::BinaryOp::Shl,
        BinaryOp::ShiftRight => host::BinaryOp::Shr,
        BinaryOp::Equal => host::BinaryOp::Eq,
        BinaryOp::NotEqual => host::BinaryOp::Ne,
        BinaryOp::Less => host::BinaryOp::Lt,
        BinaryOp::LessEqual => host::BinaryOp::Le,
        BinaryOp::Greater => host::BinaryOp::Gt,
        BinaryOp::GreaterEqual => host::BinaryOp::Ge,
        BinaryOp::MatMul | BinaryOp::In | BinaryOp::NotIn => return None,
    })
}
