//! Tensor creation: fills, literals, iota and concatenation.

use tl_kernels::DType;
use tl_runtime::device::DeviceId;
use tl_runtime::host::{BinaryOp, HostOp};
use tl_runtime::value::{Kind, Literal};

use super::promotion::{default_dtype, promote, wrapped};
use crate::ir::{self, Coordinate, Iota, Op, Primitive, Size, Update, Window};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Home, Result, Sequence, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![fill, iota, tensor, cat, with_part];

/// The numbers in nested lists, in row-major order.
#[derive(Default)]
struct Elements {
    shape: Vec<usize>,
    numbers: Vec<Value>,
    dtype: Option<DType>,
}

impl Context {
    /// A tensor with `number` in every element.
    pub fn filled(&mut self, number: &Value, dtype: DType, shape: Vec<Size>) -> Result<Tensor> {
        self.check_fits(number, dtype)?;
        self.emit(Primitive::Fill, &[as_element(number, dtype)], dtype, shape)
    }

    /// As [`Self::filled`], for a number that the program gives as a fill value.
    pub(super) fn filled_in_range(&mut self, number: &Value, dtype: DType, shape: Vec<Size>) -> Result<Tensor> {
        let number = self.in_range(number, dtype)?;
        self.filled(&number, dtype, shape)
    }

    /// Returns `value`, after checking at compile time or at run time that it would not wrap or overflow in `dtype`.
    pub(super) fn in_range(&mut self, value: &Value, dtype: DType) -> Result<Value> {
        let may_not_fit = match value.kind() {
            Some(Kind::Int) => matches!(dtype, DType::U8 | DType::I8 | DType::I16 | DType::I32 | DType::F16),
            Some(Kind::Float) => !matches!(dtype, DType::Bool | DType::F64),
            _ => false,
        };
        if may_not_fit { self.host(HostOp::CheckRange(dtype), &[as_element(value, dtype)]) } else { Ok(value.clone()) }
    }

    /// An error if `value` is a constant that `dtype` cannot hold.
    pub(super) fn check_fits(&self, value: &Value, dtype: DType) -> Result<()> {
        let Some(constant) = as_element(value, dtype).as_host_value() else { return Ok(()) };
        Literal::from_numbers(dtype, Vec::new(), &[constant]).map(drop).map_err(|error| self.host_error(error))
    }

    /// Emits a host operation whose results are `before` and then a tensor. Returns the tensor, which is unplaced
    /// unless an annotation places it.
    pub fn emit_host_tensor(
        &mut self,
        op: HostOp,
        operands: &[Value],
        mut before: Vec<ir::Value>,
        dtype: DType,
        shape: Vec<Size>,
    ) -> Tensor {
        let operands = self.operands(operands);
        let span = self.annotation.map_or(self.site.span, |home| home.span);
        let tensor = self.new_tensor(dtype, shape, Some(Home { device: DeviceId::Cpu, span }));
        before.push(tensor.id);
        self.push(Op::Host(op), operands, before);
        self.moved(&tensor, self.annotation)
    }

    /// `tensor(data)`, for a number or nested lists of numbers.
    pub fn tensor_of(&mut self, data: &Value, dtype: Option<DType>) -> Result<Tensor> {
        let mut elements = Elements::default();
        self.collect_elements(data, 0, &mut elements)?;
        let Elements { shape, numbers, .. } = elements;
        let dtype = dtype.or(elements.dtype).unwrap_or(DType::F32);
        let numbers: Vec<Value> = numbers.iter().map(|number| as_element(number, dtype)).collect();
        let sizes: Vec<Size> = shape.iter().map(|&size| Size::from(size as i64)).collect();
        self.check_shape(&sizes)?;
        // A fill needs no copy to reach a GPU, but cannot tell at run time that an integer does not fit.
        if let [number] = &numbers[..]
            && (number.id().is_none() || dtype.is_float() || Some(dtype) == number.kind().map(default_dtype))
        {
            return self.filled(number, dtype, sizes);
        }
        Ok(match numbers.iter().map(Value::as_host_value).collect::<Option<Vec<_>>>() {
            Some(constants) => {
                let literal =
                    Literal::from_numbers(dtype, shape, &constants).map_err(|error| self.host_error(error))?;
                self.emit_host_tensor(HostOp::Literal(literal), &[], Vec::new(), dtype, sizes)
            }
            None => self.emit_host_tensor(HostOp::Pack { dtype, shape }, &numbers, Vec::new(), dtype, sizes),
        })
    }

    fn collect_elements(&mut self, data: &Value, depth: usize, elements: &mut Elements) -> Result<()> {
        let ragged = |cx: &Self| cx.error("the lists in a tensor must have one length at each depth");
        let (number, dtype) = match (data, data.kind()) {
            (Value::List(_) | Value::Sequence(_), _) => {
                let items = self.all_items(&Sequence::Of(data.clone()))?;
                if elements.shape.len() == depth && elements.numbers.is_empty() {
                    elements.shape.push(items.len());
                }
                if elements.shape.get(depth) != Some(&items.len()) {
                    return Err(ragged(self));
                }
                return items.iter().try_for_each(|item| self.collect_elements(item, depth + 1, elements));
            }
            (Value::Tensor(tensor), _) if tensor.rank() == 0 => (self.item(tensor)?, tensor.dtype),
            (_, Some(kind)) if kind.is_number() => (data.clone(), default_dtype(kind)),
            _ => {
                let help = data.as_tensor().map(|_| "`stack` joins tensors");
                return Err(self.mismatch("an element of a tensor", "a number", data).help_if(help));
            }
        };
        if elements.shape.len() != depth {
            return Err(ragged(self));
        }
        elements.numbers.push(number);
        elements.dtype = Some(elements.dtype.map_or(dtype, |so_far| promote(so_far, dtype)));
        self.check_item_count(elements.numbers.len())
    }

    /// The shape of `parts` joined along `axis`, and where each starts.
    fn joined_shape(&mut self, parts: &[Tensor], axis: usize) -> Result<(Vec<Size>, Vec<Size>)> {
        let operation = self.site.operation;
        let message = format!("`{operation}` needs shapes that differ only in dimension {axis}, but got {{}} and {{}}");
        let (mut shape, mut starts, mut total) = (parts[0].shape.clone(), Vec::new(), Value::Int(0));
        for part in parts {
            let shown = [&parts[0].shape[..], &part.shape];
            self.agree(&(shape.len() as i64).into(), &(part.rank() as i64).into(), &message, &shown)?;
            for other in (0..shape.len()).filter(|&other| other != axis) {
                shape[other] = self.agree(&shape[other], &part.shape[other], &message, &shown)?;
            }
            starts.push(self.expect_int(&total, "a size")?);
            let length = self.int(&part.shape[axis]);
            total = self.arithmetic(BinaryOp::Add, &total, &length)?;
        }
        shape[axis] = self.expect_int(&total, "a size")?;
        Ok((shape, starts))
    }
}

/// PyTorch lets a u8 be written as a negative number: -1 is 255.
fn as_element(number: &Value, dtype: DType) -> Value {
    match (number, dtype) {
        (&Value::Int(int @ -255..0), DType::U8) => Value::Int(wrapped(int, dtype)),
        _ => number.clone(),
    }
}

fn fill(cx: &mut Context, [shape, number, dtype]: &[Value; 3]) -> Result<Value> {
    let (shape, dtype) = (cx.expect_shape(shape)?, cx.expect_dtype(dtype, "`dtype`")?);
    cx.filled_in_range(number, dtype, shape).map(Value::Tensor)
}

/// An i64 tensor in which each element is its own position along `axis`.
fn iota(cx: &mut Context, [shape, axis]: &[Value; 2]) -> Result<Value> {
    let shape = cx.expect_shape(shape)?;
    let axis = cx.expect_dimension(axis, shape.len())?;
    cx.emit(Iota(axis), &[], DType::I64, shape).map(Value::Tensor)
}

fn tensor(cx: &mut Context, [data, dtype]: &[Value; 2]) -> Result<Value> {
    let dtype = if dtype.is_none() { None } else { Some(cx.expect_dtype(dtype, "`dtype`")?) };
    cx.tensor_of(data, dtype).map(Value::Tensor)
}

/// Concatenates by writing each part into a tensor of zeros.
fn cat(cx: &mut Context, [tensors, dimension]: &[Value; 2]) -> Result<Value> {
    let tensors = cx.expect_list(tensors)?;
    let mut parts = tensors.iter().map(|part| cx.expect_tensor(part)).collect::<Result<Vec<_>>>()?;
    let dtype =
        parts.iter().map(|part| part.dtype).reduce(promote).ok_or_else(|| cx.complaint("needs at least one tensor"))?;
    // PyTorch lets an empty vector stand beside tensors of any shape.
    if parts.iter().any(|part| part.rank() > 1) {
        parts.retain(|part| part.shape != [Size::ZERO]);
    }
    if parts.iter().any(|part| part.rank() == 0) {
        return Err(cx.complaint("cannot join 0-d tensors").help("`stack` can"));
    }
    let axis = cx.expect_dimension(dimension, parts[0].rank())?;
    cx.colocated(&tensors, |cx| {
        let (shape, starts) = cx.joined_shape(&parts, axis)?;
        let mut joined = cx.filled(&Value::Int(0), dtype, shape.clone())?;
        for (part, start) in parts.iter().zip(starts).filter(|(part, _)| !part.shape[axis].is(0)) {
            let mut window = Window::identity(shape.len());
            window.0[axis] = Coordinate::slice(axis, start, Size::from(1));
            let operands = [joined, cx.cast(part, dtype)?].map(Value::Tensor);
            joined = cx.emit(Update(window), &operands, dtype, shape.clone())?;
        }
        Ok(Value::Tensor(joined))
    })
}

/// `whole` with `part`, of the same rank, written at `corner`, whose missing positions are 0. It happens where `whole`
/// is. The caller sees to it that the part fits.
fn with_part(cx: &mut Context, [whole, corner, part]: &[Value; 3]) -> Result<Value> {
    let (whole, part) = (cx.expect_tensor(whole)?, cx.expect_tensor(part)?);
    let mut window = Window::identity(whole.rank());
    for (axis, start) in cx.expect_list(corner)?.iter().enumerate() {
        window.0[axis] = Coordinate::slice(axis, cx.expect_int(start, "a position")?, Size::from(1));
    }
    cx.annotated(whole.home.or(cx.annotation), |cx| {
        let operands = [whole.clone(), cx.cast(&part, whole.dtype)?].map(Value::Tensor);
        cx.emit(Update(window), &operands, whole.dtype, whole.shape.clone()).map(Value::Tensor)
    })
}
