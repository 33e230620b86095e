//! Complex tensors. Each is a pair of real ones that dissolves in elaboration, so no pass or kernel knows of them.
//!
//! Operators, fields and indexing are here. The functions are in `std/complex.tl`.

use std::rc::Rc;

use tl_kernels::{DType, UnaryOp as Elementwise};
use tl_runtime::files::COMPLEX_PARTS;
use tl_runtime::host::BinaryOp::{Add, BitAnd, BitOr, Div, Eq, Max, Mul, Ne, Sub};
use tl_runtime::host::{self, UnaryOp};

use super::builtins::{Intrinsic, intrinsics};
use super::tensor::result_dtype;
use super::{Context, Key, Result, Tensor, Value};
use crate::syntax::tree::BinaryOp;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![pair];

pub struct Complex {
    /// Two f32 or f64 tensors of one type: the real part and the imaginary one.
    pub parts: [Value; 2],
}

/// The name of the complex dtype whose parts have this one.
pub fn complex_name(part: DType) -> &'static str {
    if part == DType::F64 { "c128" } else { "c64" }
}

impl Complex {
    pub fn real(&self) -> &Tensor {
        self.parts[0].as_tensor().expect("the parts are tensors")
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        COMPLEX_PARTS.into_iter().zip(&self.parts)
    }
}

impl Value {
    pub fn complex(parts: [Tensor; 2]) -> Self {
        Self::Complex(Rc::new(Complex { parts: parts.map(Self::Tensor) }))
    }

    pub fn as_complex(&self) -> Option<&Complex> {
        if let Self::Complex(complex) = self { Some(complex) } else { None }
    }

    /// The real part, and the imaginary one if it has any.
    fn real_and_imaginary(&self) -> (&Value, Option<&Value>) {
        self.as_complex().map_or((self, None), |Complex { parts: [real, imaginary] }| (real, Some(imaginary)))
    }
}

impl Context {
    /// Applies a real operation to each part.
    pub fn partwise(&mut self, z: &Complex, mut f: impl FnMut(&mut Self, &Value) -> Result<Value>) -> Result<Value> {
        let (real, imaginary) = (f(self, &z.parts[0])?, f(self, &z.parts[1])?);
        self.paired(&real, &imaginary)
    }

    /// The complex tensor with these parts. The imaginary one takes on the other's type.
    fn paired(&mut self, real: &Value, imaginary: &Value) -> Result<Value> {
        let (real, imaginary) = (self.expect_tensor(real)?, self.expect_tensor(imaginary)?);
        let imaginary = self.annotated(real.home, |cx| {
            let cast = cx.cast(&imaginary, real.dtype)?;
            cx.expanded(&cast, real.shape.clone())
        })?;
        let imaginary = self.moved(&imaginary, real.home);
        Ok(Value::complex([real, imaginary]))
    }

    pub(super) fn complex_field(&mut self, z: &Complex, name: &str) -> Result<Value> {
        match (z.named().find(|(part, _)| *part == name), name) {
            (Some((_, part)), _) => Ok(part.clone()),
            (_, "dtype") => Ok(Value::ComplexDType(z.real().dtype)),
            (_, "T" | "mT") => self.partwise(z, |cx, part| cx.field(part, name)),
            _ => self.field(&z.parts[0], name),
        }
    }

    /// `z` with `z[keys] = new`.
    pub(super) fn with_complex_index(&mut self, z: &Complex, keys: &[Key], new: &Value) -> Result<Value> {
        let (real, imaginary) = new.real_and_imaginary();
        let real = self.with_index(&z.parts[0], keys, real.clone())?;
        let imaginary = self.with_index(&z.parts[1], keys, imaginary.cloned().unwrap_or(Value::Int(0)))?;
        self.paired(&real, &imaginary)
    }

    /// One operand is complex, and the other is that too, or a tensor or a number.
    pub(super) fn complex_operator(&mut self, op: BinaryOp, left: &Value, right: &Value) -> Result<Value> {
        let operands = [left.clone(), right.clone()];
        if op == BinaryOp::MatMul && operands.iter().any(|side| side.as_complex().is_none()) {
            return Err(self.inapplicable(&operands).help("make both complex, as with `x.to(c64)`"));
        }
        let ((a, b), (c, d)) = (left.real_and_imaginary(), right.real_and_imaginary());
        // As in PyTorch, a complex tensor is promoted like its parts, but never to halves.
        let dtype = result_dtype(&[a.clone(), c.clone()]).computed_as().dtype();
        self.colocated(&operands, |cx| {
            let zero = &Value::Int(0);
            let mut promoted = |part: &Value| match part {
                Value::Tensor(tensor) if op != BinaryOp::MatMul => cx.cast(tensor, dtype).map(Value::Tensor),
                other => Ok(other.clone()),
            };
            let (a, c) = (&promoted(a)?, &promoted(c)?);
            let (b, d) = (b.map(&mut promoted).transpose()?, d.map(&mut promoted).transpose()?);
            let mut both =
                |op| Ok([cx.binary(op, a, c)?, cx.binary(op, b.as_ref().unwrap_or(zero), d.as_ref().unwrap_or(zero))?]);
            let [real, imaginary] = match (op, &b, &d) {
                (BinaryOp::Equal, ..) => return both(Eq).and_then(|[x, y]| cx.binary(BitAnd, &x, &y)),
                (BinaryOp::NotEqual, ..) => return both(Ne).and_then(|[x, y]| cx.binary(BitOr, &x, &y)),
                (BinaryOp::Add, ..) => both(Add)?,
                (BinaryOp::Subtract, ..) => both(Sub)?,
                (BinaryOp::Multiply | BinaryOp::MatMul, Some(b), Some(d)) => cx.complex_product(op, [a, b], [c, d])?,
                (BinaryOp::Multiply, None, Some(d)) => [cx.binary(Mul, a, c)?, cx.binary(Mul, a, d)?],
                (BinaryOp::Multiply | BinaryOp::Divide, Some(b), None) => {
                    [cx.binary_operator(op, a, c)?, cx.binary_operator(op, b, c)?]
                }
                (BinaryOp::Divide, _, Some(d)) => cx.complex_quotient([a, b.as_ref().unwrap_or(zero)], [c, d])?,
                _ => return Err(cx.inapplicable(&operands)),
            };
            cx.paired(&real, &imaginary)
        })
    }

    fn complex_product(&mut self, times: BinaryOp, [a, b]: [&Value; 2], [c, d]: [&Value; 2]) -> Result<[Value; 2]> {
        let mut combined = |op: host::BinaryOp, [p, q, r, s]: [&Value; 4]| {
            let (first, second) = (self.binary_operator(times, p, q)?, self.binary_operator(times, r, s)?);
            self.binary(op, &first, &second)
        };
        Ok([combined(Sub, [a, c, b, d])?, combined(Add, [a, d, b, c])?])
    }

    /// Both are multiplied by the divisor's conjugate, which is first scaled down so that no square overflows.
    fn complex_quotient(&mut self, dividend: [&Value; 2], [c, d]: [&Value; 2]) -> Result<[Value; 2]> {
        let magnitude = UnaryOp::Element(Elementwise::Abs);
        let sides = [self.unary(magnitude, c)?, self.unary(magnitude, d)?];
        let (scale, negated) = (self.binary(Max, &sides[0], &sides[1])?, self.unary(UnaryOp::NEG, d)?);
        let conjugate = [&self.binary(Div, c, &scale)?, &self.binary(Div, &negated, &scale)?];
        let [real, imaginary] = self.complex_product(BinaryOp::Multiply, dividend, conjugate)?;
        let [divisor, _] = self.complex_product(BinaryOp::Multiply, [c, d], conjugate)?;
        Ok([self.binary(Div, &real, &divisor)?, self.binary(Div, &imaginary, &divisor)?])
    }
}

/// The complex tensor with these parts, of which the first is f32 or f64.
fn pair(cx: &mut Context, [real, imaginary]: &[Value; 2]) -> Result<Value> {
    cx.paired(real, imaginary)
}
