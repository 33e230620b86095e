//! Elementwise operations. If all the operands are numbers, the operation runs on the host.

use tl_kernels::{self as kernels, Bitcast, DType, Routine};
use tl_runtime::host::{BinaryOp, HostOp, UnaryOp, evaluate};
use tl_runtime::plan::CheckKind;
use tl_runtime::value::{HostValue, Kind, Literal};

use super::promotion::{result_dtype, wrapped};
use crate::ir::{Elementwise, Size};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![unary, binary, select, cast, bitcast, checked, common_dtype];

impl Context {
    pub fn cast(&mut self, tensor: &Tensor, dtype: DType) -> Result<Tensor> {
        if tensor.dtype == dtype {
            return Ok(tensor.clone());
        }
        self.emit(Elementwise::Cast, &[Value::Tensor(tensor.clone())], dtype, tensor.shape.clone())
    }

    pub fn unary(&mut self, op: UnaryOp, operand: &Value) -> Result<Value> {
        use kernels::UnaryOp::{Abs, Ceil, Floor, Neg, Not, Round, Trunc};
        let operands = std::slice::from_ref(operand);
        let tensor = match operand {
            Value::Tensor(tensor) => tensor,
            _ if op == UnaryOp::NEG => return self.negated(operand),
            _ => return self.host(HostOp::Unary(op), operands),
        };
        let UnaryOp::Element(op) = op else { return Err(self.inapplicable(operands)) };
        let dtype = match op {
            _ if op.accepts(tensor.dtype.computed_as()) => tensor.dtype,
            Floor | Ceil | Round | Trunc if tensor.dtype.is_integer() => {
                return Ok(Value::Tensor(self.unchanged(tensor)));
            }
            Neg => return Err(self.inapplicable(operands).help("`~` inverts a mask")),
            Abs | Not | Floor | Ceil | Round | Trunc => return Err(self.inapplicable(operands)),
            _ => DType::F32,
        };
        self.map(Elementwise::Unary(op), &[(operand, dtype)], dtype)
    }

    /// Applies a binary operation. Each operand is a number or a tensor.
    pub fn binary(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Value> {
        let operands = [left.clone(), right.clone()];
        if operands.iter().all(|operand| operand.as_tensor().is_none()) {
            return self.arithmetic(op, left, right);
        }
        self.check_numeric(&operands)?;
        let (kernel_op, dtype) = kernel_op(op, result_dtype(&operands));
        let is_bool = |operand: &Value| result_dtype(std::slice::from_ref(operand)) == DType::Bool;
        if op == BinaryOp::Sub && operands.iter().any(is_bool) {
            return Err(self.inapplicable(&operands).help("`~` inverts a mask, and `.float()` makes numbers of it"));
        }
        if !kernel_op.accepts(dtype.computed_as()) {
            return Err(self.inapplicable(&operands));
        }
        if op == BinaryOp::Pow && dtype.is_integer() && right.kind() == Some(Kind::Int) {
            let is_non_negative = self.arithmetic(BinaryOp::Ge, right, &Value::Int(0))?;
            self.require(
                &is_non_negative,
                "an integer tensor cannot be raised to the negative power {}",
                &operands[1..],
            )?;
            self.check_fits(right, dtype)?;
        }
        // A 0-d factor, such as a loss scale, need not fit in the halves that it scales.
        if let (BinaryOp::Mul | BinaryOp::Div | BinaryOp::FloorDiv, Value::Tensor(factor)) = (op, right)
            && dtype.is_half()
            && factor.rank() == 0
            && factor.dtype != dtype
        {
            let op = Elementwise::Binary(kernel_op);
            let wide = self.map(op, &[(left, DType::F32), (right, DType::F32)], DType::F32)?;
            return self.cast(&self.expect_tensor(&wide)?, dtype).map(Value::Tensor);
        }
        let (left, right) = if matches!(op, BinaryOp::Gt | BinaryOp::Ge) { (right, left) } else { (left, right) };
        let result = if kernel_op.is_comparison() { DType::Bool } else { dtype };
        self.map(Elementwise::Binary(kernel_op), &[(left, dtype), (right, dtype)], result)
    }

    fn check_numeric(&self, operands: &[Value]) -> Result<()> {
        let is_numeric = |operand: &Value| operand.is_number() || operand.as_tensor().is_some();
        if operands.iter().all(is_numeric) { Ok(()) } else { Err(self.inapplicable(operands)) }
    }

    /// Broadcasts the tensors among the operands, and casts each to the dtype beside it.
    fn map(&mut self, op: Elementwise, operands: &[(&Value, DType)], dtype: DType) -> Result<Value> {
        let values: Vec<Value> = operands.iter().map(|(value, _)| (*value).clone()).collect();
        self.colocated(&values, |cx| {
            let mut shapes = values.iter().filter_map(Value::as_tensor).map(|tensor| &tensor.shape);
            let first = shapes.next().cloned().unwrap_or_default();
            let shape = shapes.try_fold(first, |shape, other| cx.broadcast_shapes(&shape, other))?;
            let ready = operands.iter().map(|&(value, dtype)| match value {
                Value::Tensor(tensor) => {
                    let cast = cx.cast(tensor, dtype)?;
                    cx.broadcast_unchecked(&cast, shape.clone()).map(Value::Tensor)
                }
                number if narrows_numbers(op, dtype) => cx.narrowed(number, dtype, &shape),
                number => Ok(number.clone()),
            });
            let ready = ready.collect::<Result<Vec<_>>>()?;
            cx.emit(op, &ready, dtype, shape).map(Value::Tensor)
        })
    }

    /// Rounds or wraps a number as `dtype` would store it. A number that is not a constant becomes a tensor.
    fn narrowed(&mut self, number: &Value, dtype: DType, shape: &[Size]) -> Result<Value> {
        match (number, number.as_host_value()) {
            (Value::Int(int), _) if dtype.is_integer() => Ok(Value::Int(wrapped(*int, dtype))),
            (_, Some(constant)) => {
                let literal = Literal::from_numbers(dtype, Vec::new(), &[constant]);
                let read =
                    literal.and_then(|literal| evaluate(&HostOp::Item, &[HostValue::Tensor(literal.to_tensor())]));
                let read = read.map_err(|error| self.host_error(error))?;
                Ok(Value::from_constant(read.to_constant().expect("an element is a number")))
            }
            (_, None) => {
                let wide = self.filled(number, dtype.computed_as().dtype(), shape.to_vec())?;
                self.cast(&wide, dtype).map(Value::Tensor)
            }
        }
    }
}

/// Whether a number is first narrowed to the tensors' dtype, as in PyTorch, where `halves == 0.1` can be true. Products
/// and quotients use the number's full precision, and integer `min` and `max` need no narrowing.
fn narrows_numbers(op: Elementwise, dtype: DType) -> bool {
    use kernels::BinaryOp::{Add, FloorDiv, Max, Min, Mod, Pow, Sub};
    dtype.is_narrow()
        && match op {
            Elementwise::Binary(FloorDiv) => dtype.is_integer(),
            Elementwise::Binary(Add | Sub | Pow | Min | Max) | Elementwise::Select => dtype.is_float(),
            Elementwise::Binary(op) => op == Mod || op.is_comparison(),
            _ => false,
        }
}

/// Returns the kernel operation for `op` on operands promoted to `common`, and the dtype that it computes in.
fn kernel_op(op: BinaryOp, common: DType) -> (kernels::BinaryOp, DType) {
    use kernels::BinaryOp as Kernel;
    let is_bool = common == DType::Bool;
    let float = if common.is_float() { common } else { DType::F32 };
    let ordered = if is_bool { DType::U8 } else { common };
    match op {
        BinaryOp::Add | BinaryOp::Max if is_bool => (Kernel::Or, common),
        BinaryOp::Mul | BinaryOp::Min if is_bool => (Kernel::And, common),
        BinaryOp::Add => (Kernel::Add, common),
        BinaryOp::Sub => (Kernel::Sub, common),
        BinaryOp::Mul => (Kernel::Mul, common),
        BinaryOp::Div => (Kernel::Div, float),
        BinaryOp::FloorDiv => (Kernel::FloorDiv, common),
        BinaryOp::Mod => (Kernel::Mod, common),
        BinaryOp::Pow => (Kernel::Pow, common),
        BinaryOp::Min => (Kernel::Min, common),
        BinaryOp::Max => (Kernel::Max, common),
        BinaryOp::Atan2 => (Kernel::Atan2, float),
        BinaryOp::BitAnd | BinaryOp::And => (Kernel::And, common),
        BinaryOp::BitOr | BinaryOp::Or => (Kernel::Or, common),
        BinaryOp::BitXor => (Kernel::Xor, common),
        BinaryOp::Shl => (Kernel::Shl, common),
        BinaryOp::Shr => (Kernel::Shr, common),
        BinaryOp::Eq => (Kernel::Eq, common),
        BinaryOp::Ne => (Kernel::Ne, common),
        BinaryOp::Lt | BinaryOp::Gt => (Kernel::Lt, ordered),
        BinaryOp::Le | BinaryOp::Ge => (Kernel::Le, ordered),
    }
}

/// Applies the named [`UnaryOp`] to a number, or elementwise to a tensor.
fn unary(cx: &mut Context, [name, operand]: &[Value; 2]) -> Result<Value> {
    let name = cx.expect_constant_str(name, "an operation")?;
    let op = UnaryOp::all().find(|op| *op.name() == *name).expect("the library names an operation");
    cx.unary(op, operand)
}

/// Applies the named [`BinaryOp`] to numbers, or elementwise to tensors.
fn binary(cx: &mut Context, [name, left, right]: &[Value; 3]) -> Result<Value> {
    let name = cx.expect_constant_str(name, "an operation")?;
    let op = BinaryOp::ALL.iter().find(|op| *op.name() == *name).expect("the library names an operation");
    cx.binary(*op, left, right)
}

fn select(cx: &mut Context, operands @ [condition, if_true, if_false]: &[Value; 3]) -> Result<Value> {
    cx.check_numeric(operands)?;
    if result_dtype(&operands[..1]) != DType::Bool {
        return Err(cx.needs("a bool mask", condition));
    }
    if operands.iter().all(Value::is_number) {
        return cx.host(HostOp::Select, operands);
    }
    let dtype = result_dtype(&operands[1..]);
    // As in PyTorch, a choice that is too large for a half becomes an infinity.
    let range = if dtype.is_float() { dtype.computed_as().dtype() } else { dtype };
    let (if_true, if_false) = (&cx.in_range(if_true, range)?, &cx.in_range(if_false, range)?);
    cx.colocated(operands, |cx| {
        let mask = match condition {
            Value::Tensor(mask) => mask.clone(),
            number => cx.filled(number, DType::Bool, Vec::new())?,
        };
        cx.map(Elementwise::Select, &[(&Value::Tensor(mask), DType::Bool), (if_true, dtype), (if_false, dtype)], dtype)
    })
}

fn cast(cx: &mut Context, [tensor, dtype]: &[Value; 2]) -> Result<Value> {
    let cast = cx.cast(&cx.expect_tensor(tensor)?, cx.expect_dtype(dtype, "`dtype`")?)?;
    Ok(Value::Tensor(cx.unchanged(&cast)))
}

/// The same bytes as a tensor of this dtype and shape, which has the same rank.
fn bitcast(cx: &mut Context, all @ [tensor, dtype, shape]: &[Value; 3]) -> Result<Value> {
    let op = Routine::Bitcast(Bitcast { from: cx.expect_tensor(tensor)?.dtype });
    let (dtype, shape) = (cx.expect_dtype(dtype, "`dtype`")?, cx.expect_shape(shape)?);
    cx.emit(op, &all[..1], dtype, shape).map(Value::Tensor)
}

/// Returns `value`, with the named device-side assertion, which fails where the bool tensor of the same shape is false.
/// The host does not wait for it.
fn checked(cx: &mut Context, all @ [name, _, value]: &[Value; 3]) -> Result<Value> {
    let value = cx.expect_tensor(value)?;
    let kind = match &*cx.expect_constant_str(name, "a check")? {
        "fill value" => CheckKind::FillValue(value.dtype),
        "probabilities" => CheckKind::Probabilities,
        "unit interval" => CheckKind::UnitInterval,
        "singular" => CheckKind::Singular,
        "positive definite" => CheckKind::PositiveDefinite,
        "convergence" => CheckKind::Convergence,
        _ => unreachable!("the library names a check"),
    };
    cx.emit(Elementwise::Checked(kind), &all[1..], value.dtype, value.shape.clone()).map(Value::Tensor)
}

/// The promoted dtype of a list of tensors and numbers.
fn common_dtype(cx: &mut Context, [operands]: &[Value; 1]) -> Result<Value> {
    let operands = cx.expect_list(operands)?;
    cx.check_numeric(&operands).map(|()| Value::DType(result_dtype(&operands)))
}
