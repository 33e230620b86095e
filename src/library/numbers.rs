//! Operations on numbers and strings, with constant folding and symbolic simplification of ints.

use std::rc::Rc;

use tl_kernels::DType;
use tl_runtime::host::{self, BinaryOp, HostOp, UnaryOp};
use tl_runtime::value::{Constant, HostValue, Kind};

use super::value::RunTime;
use super::{Context, Result, Tensor, Value};
use crate::ir::{Op, Size, Type};

/// A normal form that outgrows these becomes a symbol of its own, so that repeated products stay cheap.
const MAX_TERMS: usize = 12;
const MAX_DEGREE: usize = 6;

impl Context {
    /// The result of a host operation that gives one value that is no tensor. Constant strings come as a list.
    pub fn host(&mut self, op: HostOp, operands: &[Value]) -> Result<Value> {
        let kinds: Option<Vec<Kind>> = operands.iter().map(Value::kind).collect();
        let kind = kinds.and_then(|kinds| host::result_kind(&op, &kinds)).ok_or_else(|| self.inapplicable(operands))?;
        if let Some(constants) = operands.iter().map(Value::as_host_value).collect::<Option<Vec<_>>>()
            && !divides_by_zero(&op, &constants)
        {
            let result = host::evaluate(&op, &constants).map_err(|error| self.host_error(error))?;
            return match result.to_constant().expect("the result has a kind") {
                Constant::Strings(items) => {
                    self.check_item_count(items.len())?;
                    Ok(Value::list(items.iter().map(|item| Value::str(item)).collect()))
                }
                constant => Ok(Value::from_constant(constant)),
            };
        }
        Ok(self.emit_host(op, operands, kind))
    }

    pub(super) fn emit_host(&mut self, op: HostOp, operands: &[Value], kind: Kind) -> Value {
        let operands = self.operands(operands);
        Value::run_time(self.builder.emit_number(Op::Host(op), operands, Type::Host(kind), self.site.span), kind)
    }

    /// `left op right` on numbers. Ints keep their normal form, which may show the result to be a constant.
    pub fn arithmetic(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Value> {
        let operands = [left.clone(), right.clone()];
        let is_run_time = left.id().is_some() || right.id().is_some();
        let Some((a, b)) = is_run_time.then(|| left.as_size().zip(right.as_size())).flatten() else {
            return self.host(HostOp::Binary(op), &operands);
        };
        let form = match op {
            BinaryOp::Add => Some(&a + &b),
            BinaryOp::Sub => Some(&a - &b),
            BinaryOp::Mul => Some(&a * &b),
            BinaryOp::FloorDiv if !a.is(0) => a.exact_div(&b),
            BinaryOp::Mod if !a.is(0) => a.exact_div(&b).map(|_| Size::ZERO),
            BinaryOp::Pow if b.is(2) => Some(&a * &a),
            BinaryOp::Min | BinaryOp::Max if a == b => Some(a),
            BinaryOp::Eq | BinaryOp::Ne if a == b => return Ok(Value::Bool(op == BinaryOp::Eq)),
            _ => None,
        };
        if form.is_some() && matches!(op, BinaryOp::FloorDiv | BinaryOp::Mod) && right.id().is_some() {
            // The division may vanish from the normal form, but its error must not.
            let is_nonzero = self.host(HostOp::Binary(BinaryOp::Ne), &[right.clone(), Value::Int(0)])?;
            self.require(&is_nonzero, "integer division by zero", &[])?;
        }
        self.with_form(form, HostOp::Binary(op), &operands)
    }

    pub(super) fn negated(&mut self, number: &Value) -> Result<Value> {
        let form = number.as_size().map(|size| -&size);
        self.with_form(form, HostOp::Unary(UnaryOp::NEG), std::slice::from_ref(number))
    }

    fn with_form(&mut self, form: Option<Size>, op: HostOp, operands: &[Value]) -> Result<Value> {
        let Some(size) = form.filter(is_small) else { return self.host(op, operands) };
        if size.as_constant().is_some() || size.as_symbol().is_some() {
            return Ok(self.int(&size));
        }
        let computed = self.host(op, operands)?;
        let id = self.operand(&computed);
        Ok(Value::RunTime(Rc::new(RunTime { id, kind: Kind::Int, size: Some(size) })))
    }

    /// The int that a size stands for.
    pub fn int(&mut self, size: &Size) -> Value {
        if let Some(constant) = size.as_constant() {
            return Value::Int(constant);
        }
        let evaluate = || self.builder.emit_number(Op::Evaluate(size.clone()), Vec::new(), Type::INT, self.site.span);
        let id = size.as_symbol().unwrap_or_else(evaluate);
        Value::RunTime(Rc::new(RunTime { id, kind: Kind::Int, size: Some(size.clone()) }))
    }

    pub(super) fn ints(&mut self, shape: &[Size]) -> Value {
        Value::list(shape.iter().map(|size| self.int(size)).collect())
    }

    /// Computes `left and right` without short-circuiting, since both bools are already evaluated.
    pub(super) fn both(&mut self, left: Value, right: Value) -> Result<Value> {
        match (left, right) {
            (Value::Bool(false), _) | (_, Value::Bool(false)) => Ok(Value::Bool(false)),
            (Value::Bool(true), other) | (other, Value::Bool(true)) => Ok(other),
            (left, right) => self.host(HostOp::Binary(BinaryOp::And), &[left, right]),
        }
    }

    pub(super) fn not(&mut self, condition: Value) -> Result<Value> {
        self.host(HostOp::Unary(UnaryOp::Not), &[condition])
    }

    /// The one element of a tensor.
    pub(super) fn item(&mut self, tensor: &Tensor) -> Result<Value> {
        if tensor.shape.iter().any(|size| size.as_constant().is_some_and(|size| size != 1)) {
            let error = self.error(format!("{} cannot be used as one number", self.describe_tensor(tensor)));
            return Err(error.help("pick one element with an index, or reduce it with `sum`, `any` or the like"));
        }
        Ok(self.emit_host(HostOp::Item, &[Value::Tensor(tensor.clone())], kind_of_elements(tensor.dtype)))
    }
}

pub fn kind_of_elements(dtype: DType) -> Kind {
    match dtype {
        DType::Bool => Kind::Bool,
        _ if dtype.is_float() => Kind::Float,
        _ => Kind::Int,
    }
}

/// Whether this divides by zero. Such a division is not folded, since it is an error only if the program reaches it.
fn divides_by_zero(op: &HostOp, operands: &[HostValue]) -> bool {
    matches!(op, HostOp::Binary(BinaryOp::Div | BinaryOp::FloorDiv | BinaryOp::Mod))
        && operands[1].as_float() == Some(0.0)
}

fn is_small(size: &Size) -> bool {
    size.terms().count() <= MAX_TERMS
        && size.terms().all(|(factors, coefficient)| factors.len() <= MAX_DEGREE && i64::try_from(coefficient).is_ok())
}
