//! Arithmetic on IR tensors, so that a derivative reads like its formula: `g * (1.0 - y * y)`.

use std::cell::RefCell;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Sub};

use tl_kernels::{BinaryOp, DType, ReduceOp, Routine, Scatter, UnaryOp};
use tl_runtime::host::HostOp;
use tl_runtime::value::Constant;

use crate::ir::{
    Block, Builder, Control, Coordinate, Elementwise, Gather, Instruction, Iota, Op, Pick, Placement, Primitive,
    Reduce, Size, TensorType, Transfer, Type, Update, Value, View, Window,
};
use crate::source::Span;

/// Emits operations for one source line, on one device.
pub struct Emitter<'a> {
    builder: RefCell<&'a mut Builder>,
    span: Span,
    site: Placement,
}

/// A tensor, and the emitter that operations on it go to.
#[derive(Clone, Copy)]
pub struct Term<'e, 'a> {
    pub emitter: &'e Emitter<'a>,
    pub value: Value,
}

/// What can be an operand of a tensor operation: a tensor, or a number that applies to every element.
pub trait Operand {
    fn emit(self, emitter: &Emitter<'_>) -> Value;
}

impl Operand for Term<'_, '_> {
    fn emit(self, _: &Emitter<'_>) -> Value {
        self.value
    }
}

impl Operand for f64 {
    fn emit(self, emitter: &Emitter<'_>) -> Value {
        emitter.builder.borrow_mut().emit_constant(Constant::Float(self), emitter.span)
    }
}

impl Operand for &Size {
    fn emit(self, emitter: &Emitter<'_>) -> Value {
        let op =
            self.as_constant().map_or(Op::Evaluate(self.clone()), |int| Op::Host(HostOp::Constant(Constant::Int(int))));
        self.as_symbol().unwrap_or_else(|| emitter.number(op, Vec::new(), Type::INT))
    }
}

impl<'a> Emitter<'a> {
    pub fn new(builder: &'a mut Builder, span: Span, site: Placement) -> Self {
        Self { builder: RefCell::new(builder), span, site }
    }

    /// If the emitter is unplaced, gives it the placement of `tensor`.
    pub fn near(self, tensor: Value) -> Self {
        let site = if self.site == Placement::Unplaced { self.term(tensor).ty().placement } else { self.site };
        Self { site, ..self }
    }

    pub fn term(&self, value: Value) -> Term<'_, 'a> {
        Term { emitter: self, value }
    }

    pub fn is_tensor(&self, value: Value) -> bool {
        self.builder.borrow().values.is_tensor(value)
    }

    /// `operand` itself if it is a tensor. A number fills a tensor of `beside`'s dtype and shape.
    pub fn as_tensor(&self, operand: Value, beside: &TensorType) -> Term<'_, 'a> {
        if self.is_tensor(operand) {
            self.term(operand)
        } else {
            self.tensor(Primitive::Fill, &[operand], beside.dtype, &beside.shape)
        }
    }

    pub fn number(&self, op: Op, operands: Vec<Value>, ty: Type) -> Value {
        self.builder.borrow_mut().emit_number(op, operands, ty, self.span)
    }

    pub fn tensor(&self, op: impl Into<Op>, operands: &[Value], dtype: DType, shape: &[Size]) -> Term<'_, 'a> {
        self.tensor_at(self.span, op, operands, dtype, shape)
    }

    /// As [`Self::tensor`], for an operation that has a source line of its own.
    pub fn tensor_at(
        &self,
        span: Span,
        op: impl Into<Op>,
        operands: &[Value],
        dtype: DType,
        shape: &[Size],
    ) -> Term<'_, 'a> {
        let ty = Type::Tensor(TensorType { dtype, shape: shape.to_vec(), placement: self.site });
        self.term(self.builder.borrow_mut().emit(op.into(), operands.to_vec(), ty, span))
    }

    pub fn full(&self, number: f64, dtype: DType, shape: &[Size]) -> Term<'_, 'a> {
        self.tensor(Primitive::Fill, &[number.emit(self)], dtype, shape)
    }

    /// `0, 1, 2...` in row-major order.
    pub fn positions(&self, shape: &[Size]) -> Term<'_, 'a> {
        self.tensor(Iota(0), &[], DType::I64, &[shape.iter().product()]).reshape(shape)
    }
}

impl<'e, 'a> Term<'e, 'a> {
    pub fn ty(self) -> TensorType {
        self.emitter.builder.borrow().values.tensor(self.value).clone()
    }

    pub fn shape(self) -> Vec<Size> {
        self.ty().shape
    }

    /// An operation with this tensor's dtype and shape.
    pub fn alike(self, op: impl Into<Op>, operands: &[Value]) -> Self {
        self.emitter.tensor(op, operands, self.ty().dtype, &self.shape())
    }

    pub fn zeros_like(self) -> Self {
        self.alike(Primitive::Fill, &[0.0.emit(self.emitter)])
    }

    /// This tensor with the emitter's placement, copied if it has another.
    pub fn here(self) -> Self {
        if self.ty().placement == self.emitter.site {
            self
        } else {
            self.alike(Op::Transfer(Transfer::Place), &[self.value])
        }
    }

    pub fn added_to(self, so_far: Option<Value>) -> Self {
        so_far.map_or(self, |so_far| self.emitter.term(so_far) + self)
    }

    pub fn apply(self, op: UnaryOp) -> Self {
        self.alike(Elementwise::Unary(op), &[self.value])
    }

    pub fn binary(self, op: BinaryOp, other: impl Operand) -> Self {
        self.combine(op, [self.value, other.emit(self.emitter)])
    }

    fn combine(self, op: BinaryOp, operands: [Value; 2]) -> Self {
        let dtype = if op.is_comparison() { DType::Bool } else { self.ty().dtype };
        self.emitter.tensor(Elementwise::Binary(op), &operands, dtype, &self.shape())
    }

    pub fn equals(self, other: impl Operand) -> Self {
        self.binary(BinaryOp::Eq, other)
    }

    pub fn is_below(self, other: impl Operand) -> Self {
        self.binary(BinaryOp::Lt, other)
    }

    pub fn is_above(self, other: impl Operand) -> Self {
        self.combine(BinaryOp::Lt, [other.emit(self.emitter), self.value])
    }

    /// This where `condition` holds, and `otherwise` elsewhere.
    pub fn only_if(self, condition: Self, otherwise: impl Operand) -> Self {
        self.alike(Elementwise::Select, &[condition.value, self.value, otherwise.emit(self.emitter)])
    }

    /// This if the number `condition` is true, and otherwise zeros.
    pub fn only_when(self, condition: Value) -> Self {
        self.only_if(self.emitter.tensor(Primitive::Fill, &[condition], DType::Bool, &self.shape()), 0.0)
    }

    /// `instead` where `condition` holds, and this elsewhere.
    pub fn unless(self, condition: Self, instead: impl Operand) -> Self {
        self.alike(Elementwise::Select, &[condition.value, instead.emit(self.emitter), self.value])
    }

    /// Converts f16 and bf16 to f32, and leaves other floats as they are.
    pub fn widened(self) -> Self {
        self.cast(self.ty().dtype.computed_as().dtype())
    }

    pub fn cast(self, dtype: DType) -> Self {
        if self.ty().dtype == dtype {
            return self;
        }
        self.emitter.tensor(Elementwise::Cast, &[self.value], dtype, &self.shape())
    }

    pub fn reshape(self, shape: &[Size]) -> Self {
        self.emitter.tensor(Primitive::Reshape, &[self.value], self.ty().dtype, shape)
    }

    pub fn view(self, window: Window, shape: &[Size]) -> Self {
        self.emitter.tensor(View(window), &[self.value], self.ty().dtype, shape)
    }

    /// This tensor typed with `shape`, whose sizes equal its own at run time but may be written differently.
    pub fn resized(self, shape: &[Size]) -> Self {
        if self.shape() == shape { self } else { self.view(Window::identity(shape.len()), shape) }
    }

    /// A view with another coordinate and size for one dimension.
    pub fn along(self, dimension: usize, coordinate: Coordinate, size: Size) -> Self {
        let (mut shape, mut window) = (self.shape(), Window::identity(self.ty().rank()));
        (window.0[dimension], shape[dimension]) = (coordinate, size);
        self.view(window, &shape)
    }

    /// `count` neighbouring positions of one dimension.
    pub fn narrowed(self, dimension: usize, start: &Size, count: i64) -> Self {
        self.along(dimension, Coordinate::slice(dimension, start.clone(), 1.into()), count.into())
    }

    /// One item along the first dimension.
    pub fn row(self, position: &Size) -> Self {
        self.view(Window::row(position.clone(), self.ty().rank() - 1), &self.shape()[1..])
    }

    /// A view with one dimension in another place.
    pub fn moved(self, from: usize, to: usize) -> Self {
        let shape = self.shape();
        let mut order = Vec::from_iter((0..shape.len()).filter(|&dimension| dimension != from));
        order.insert(to, from);
        self.view(Window::permutation(&order), &Vec::from_iter(order.iter().map(|&dimension| shape[dimension].clone())))
    }

    /// A view with the last two dimensions exchanged.
    pub fn transposed(self) -> Self {
        self.moved(self.ty().rank() - 1, self.ty().rank() - 2)
    }

    /// A view that shows this tensor in each of `rows` rows.
    pub fn repeated(self, rows: &Size) -> Self {
        self.spread(&[0], &[std::slice::from_ref(rows), &self.shape()].concat())
    }

    pub fn update(self, window: Window, value: Self) -> Self {
        self.alike(Update(window), &[self.value, value.value])
    }

    /// This matrix with `rows` written or added at `positions`.
    pub fn scatter(self, adds: bool, positions: Self, rows: Self) -> Self {
        self.alike(Routine::Scatter(Scatter { adds }), &[self.value, positions.value, rows.value])
    }

    /// The rows of this matrix at `positions`.
    pub fn rows_at(self, positions: Self) -> Self {
        let shape = [positions.shape().swap_remove(0), self.shape().swap_remove(1)];
        let op = Gather { picks: vec![Pick::Operand(1), Pick::Axis(1)], wraps: false };
        self.emitter.tensor(op, &[self.value, positions.spread(&[1], &shape).value], self.ty().dtype, &shape)
    }

    /// Whether each of these ints is in `0..size`.
    pub fn is_position_in(self, size: &Size) -> Self {
        self.is_above(-1.0) & self.is_below(size)
    }

    pub fn reduce(self, op: ReduceOp, dimensions: &[usize]) -> Self {
        let kept = self.shape().into_iter().enumerate().filter(|(dimension, _)| !dimensions.contains(dimension));
        let shape: Vec<Size> = kept.map(|(_, size)| size).collect();
        self.emitter.tensor(Reduce { op, dimensions: dimensions.to_vec() }, &[self.value], self.ty().dtype, &shape)
    }

    /// Broadcasts the result of a reduction over these dimensions back to `shape`.
    pub fn spread(self, dimensions: &[usize], shape: &[Size]) -> Self {
        let kept = (0..shape.len()).filter(|axis| !dimensions.contains(axis));
        self.view(Window(kept.map(Coordinate::along).collect()), shape)
    }

    /// The result of a real loop that starts from this tensor, and gives `iteration` its number and the tensor so far.
    pub fn fold(self, iterations: &Size, iteration: impl FnOnce(Size, Self) -> Self) -> Self {
        let (emitter, first) = (self.emitter, self.here());
        let operands = vec![iterations.emit(emitter), first.value];
        let parameters = open_loop(&mut emitter.builder.borrow_mut(), &operands[1..]);
        let next = iteration(parameters[0].into(), emitter.term(parameters[1])).here();
        emitter.term(close_loop(&mut emitter.builder.borrow_mut(), operands, &[next.value], emitter.span)[0])
    }
}

/// Opens the body of a `for` that carries values like these, and gives its parameters.
pub fn open_loop(builder: &mut Builder, carried: &[Value]) -> Vec<Value> {
    let mut parameters = vec![builder.values.add(Type::INT)];
    parameters.extend(carried.iter().map(|&value| builder.values.add(builder.values[value].ty.clone())));
    builder.open(Block { parameters: parameters.clone(), instructions: Vec::new() });
    parameters
}

/// Ends that body, adds the loop, and gives its results.
pub fn close_loop(builder: &mut Builder, operands: Vec<Value>, next: &[Value], span: Span) -> Vec<Value> {
    let goes_on = builder.emit_constant(Constant::Bool(true), span);
    builder.push(Instruction::new(Op::Control(Control::Yield), [&[goes_on], next].concat(), Vec::new(), span));
    let blocks = vec![builder.close()];
    let results: Vec<Value> = next.iter().map(|&value| builder.values.add(builder.values[value].ty.clone())).collect();
    builder.push(Instruction::new(Op::Control(Control::For), operands, results.clone(), span).with_blocks(blocks));
    results
}

macro_rules! operators {
    ($($trait:ident $method:ident $op:ident),*) => {$(
        impl<Other: Operand> $trait<Other> for Term<'_, '_> {
            type Output = Self;

            fn $method(self, other: Other) -> Self {
                self.binary(BinaryOp::$op, other)
            }
        }

        impl<'e, 'a> $trait<Term<'e, 'a>> for f64 {
            type Output = Term<'e, 'a>;

            fn $method(self, term: Term<'e, 'a>) -> Term<'e, 'a> {
                term.combine(BinaryOp::$op, [self.emit(term.emitter), term.value])
            }
        }
    )*};
}

operators!(Add add Add, Sub sub Sub, Mul mul Mul, Div div Div, BitAnd bitand And, BitOr bitor Or);

impl Neg for Term<'_, '_> {
    type Output = Self;

    fn neg(self) -> Self {
        self.apply(UnaryOp::Neg)
    }
}
