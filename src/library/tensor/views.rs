//! Views and reshapes. Each is a window (an affine index map), except a reshape that merges or splits dimensions.

use tl_runtime::host::{BinaryOp, HostOp};

use crate::ir::{Coordinate, Primitive, Size, Update, View, Window};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![dimension, reshape, permute, expand, window, update];

/// An inferred size with more factors becomes a new symbol. Otherwise products of such sizes would grow without end.
const MAX_FACTORS: usize = 32;

impl Context {
    pub(super) fn view(&mut self, tensor: &Tensor, window: Window, shape: Vec<Size>) -> Result<Tensor> {
        if shape == tensor.shape && window == Window::identity(shape.len()) {
            return Ok(tensor.clone());
        }
        self.emit(View(window), &[Value::Tensor(tensor.clone())], tensor.dtype, shape)
    }

    /// Gives `tensor` a shape whose sizes have been checked to equal its own. The tensor keeps its placement.
    pub fn with_equal_shape(&mut self, tensor: &Tensor, shape: Vec<Size>) -> Result<Tensor> {
        self.annotated(None, |cx| cx.view(tensor, Window::identity(shape.len()), shape))
    }

    /// `tensor` broadcast to a shape that it has been checked to fit.
    pub(super) fn broadcast_unchecked(&mut self, tensor: &Tensor, shape: Vec<Size>) -> Result<Tensor> {
        let coordinate = |(axis, size): (usize, &Size)| match size.is(1) && !shape[axis].is(1) {
            true => Coordinate::fixed(Size::ZERO),
            false => Coordinate::along(axis),
        };
        let window = Window((shape.len() - tensor.rank()..).zip(&tensor.shape).map(coordinate).collect());
        self.view(tensor, window, shape)
    }

    /// `tensor` broadcast to exactly this shape.
    pub fn expanded(&mut self, tensor: &Tensor, shape: Vec<Size>) -> Result<Tensor> {
        self.broadcast_into(&tensor.shape, &shape)?;
        self.broadcast_unchecked(tensor, shape)
    }

    /// The result's axis `i` is the tensor's dimension `order[i]`.
    pub fn permuted(&mut self, tensor: &Tensor, order: &[usize]) -> Result<Tensor> {
        let shape = order.iter().map(|&dimension| tensor.shape[dimension].clone()).collect();
        let view = self.view(tensor, Window::permutation(order), shape)?;
        Ok(self.unchanged(&view))
    }

    /// `tensor` in a shape that has been checked to have as many elements.
    pub fn reshaped(&mut self, tensor: &Tensor, shape: Vec<Size>) -> Result<Tensor> {
        if shape == tensor.shape {
            return Ok(tensor.clone());
        }
        let long_axes = |shape: &[Size]| (0..shape.len()).filter(|&axis| !shape[axis].is(1)).collect::<Vec<_>>();
        let (dimensions, axes) = (long_axes(&tensor.shape), long_axes(&shape));
        let keeps_sizes = dimensions.iter().map(|&at| &tensor.shape[at]).eq(axes.iter().map(|&at| &shape[at]));
        // If only one dimension is not 1, its size can only have changed its symbolic form.
        if !keeps_sizes && (dimensions.len(), axes.len()) != (1, 1) {
            return self.emit(Primitive::Reshape, &[Value::Tensor(tensor.clone())], tensor.dtype, shape);
        }
        let mut window = Window(vec![Coordinate::fixed(Size::ZERO); tensor.rank()]);
        dimensions.iter().zip(axes).for_each(|(&dimension, axis)| window.0[dimension] = Coordinate::along(axis));
        self.view(tensor, window, shape)
    }

    /// The window with these coordinates, for a view with `rank` axes.
    fn expect_window(&mut self, coordinates: &Value, rank: usize) -> Result<Window> {
        let mut window = Window(Vec::new());
        for coordinate in self.expect_list(coordinates)?.iter() {
            let terms = self.expect_list(coordinate)?;
            let mut coordinate = Coordinate::fixed(self.expect_int(&terms[0], "an offset")?);
            for term in &terms[1..] {
                let term = self.expect_list(term)?;
                coordinate.steps.push((self.expect_dimension(&term[0], rank)?, self.expect_int(&term[1], "a step")?));
            }
            window.0.push(coordinate);
        }
        Ok(window)
    }

    /// Checks that sizes whose product is `given` can hold `count` elements, and gives the size that -1 stands for.
    fn free_size(&mut self, tensor: &Tensor, wanted: &Value, given: &Size, has_free: bool) -> Result<Size> {
        let count = tensor.element_count();
        match count.exact_div(given).filter(|quotient| quotient.symbols().count() <= MAX_FACTORS) {
            Some(quotient) if has_free => return Ok(quotient),
            _ if !has_free && count == *given => return Ok(Size::from(1)),
            _ => {}
        }
        let message = format!(
            "`{}` cannot give the shape {{}} to a tensor of shape {{}}, with {{}} elements",
            self.site.operation
        );
        let (dividend, divisor) = (self.int(&count), self.int(given));
        let shown = [wanted.clone(), self.ints(&tensor.shape), dividend.clone()];
        if !has_free {
            let fits = self.arithmetic(BinaryOp::Eq, &dividend, &divisor)?;
            return self.require(&fits, &message, &shown).map(|()| Size::from(1));
        }
        let has_elements = self.arithmetic(BinaryOp::Gt, &divisor, &Value::Int(0))?;
        self.require(&has_elements, &message, &shown)?;
        let remainder = self.arithmetic(BinaryOp::Mod, &dividend, &divisor)?;
        let divides = self.arithmetic(BinaryOp::Eq, &remainder, &Value::Int(0))?;
        self.require(&divides, &message, &shown)?;
        self.non_negative(HostOp::Binary(BinaryOp::FloorDiv), &[&count, given])
    }
}

/// A constant dimension among `rank`, counted from the start.
fn dimension(cx: &mut Context, [dimension, rank]: &[Value; 2]) -> Result<Value> {
    let rank = cx.expect_constant_int(rank, "a rank")?;
    cx.expect_dimension(dimension, rank as usize).map(Value::count)
}

/// Reshapes a tensor. One size may be -1, and is then inferred.
fn reshape(cx: &mut Context, [tensor, wanted]: &[Value; 2]) -> Result<Value> {
    let (tensor, sizes) = (cx.expect_tensor(tensor)?, cx.expect_list(wanted)?);
    let is_free = |size: &Value| matches!(size, Value::Int(-1));
    if sizes.iter().filter(|size| is_free(size)).count() > 1 {
        return Err(cx.complaint("can infer only one size, but more than one is -1"));
    }
    let mut shape =
        sizes.iter().filter(|size| !is_free(size)).map(|size| cx.expect_size(size)).collect::<Result<Vec<_>>>()?;
    cx.check_shape(&shape)?;
    let free = sizes.iter().position(is_free);
    let free_size = cx.free_size(&tensor, wanted, &shape.iter().product(), free.is_some())?;
    if let Some(free) = free {
        shape.insert(free, free_size);
    }
    let reshaped = cx.reshaped(&tensor, shape)?;
    Ok(Value::Tensor(cx.unchanged(&reshaped)))
}

fn permute(cx: &mut Context, [tensor, dimensions]: &[Value; 2]) -> Result<Value> {
    let (tensor, dimensions) = (cx.expect_tensor(tensor)?, cx.expect_list(dimensions)?);
    let order =
        dimensions.iter().map(|dimension| cx.expect_dimension(dimension, tensor.rank())).collect::<Result<Vec<_>>>()?;
    if order.len() != tensor.rank() || (0..order.len()).any(|dimension| !order.contains(&dimension)) {
        return Err(
            cx.complaint(format!("needs each dimension of {} once, but got {order:?}", cx.describe_tensor(&tensor)))
        );
    }
    cx.permuted(&tensor, &order).map(Value::Tensor)
}

fn expand(cx: &mut Context, [tensor, shape]: &[Value; 2]) -> Result<Value> {
    let (tensor, shape) = (cx.expect_tensor(tensor)?, cx.expect_shape(shape)?);
    let expanded = cx.expanded(&tensor, shape)?;
    Ok(Value::Tensor(cx.unchanged(&expanded)))
}

/// Makes a view through any window, which the caller has checked to stay inside the tensor. Each of the tensor's
/// dimensions has a coordinate `[offset, [axis, step], ...]`.
fn window(cx: &mut Context, [tensor, shape, coordinates]: &[Value; 3]) -> Result<Value> {
    let (tensor, shape) = (cx.expect_tensor(tensor)?, cx.expect_shape(shape)?);
    let window = cx.expect_window(coordinates, shape.len())?;
    let view = cx.view(&tensor, window, shape)?;
    Ok(Value::Tensor(cx.unchanged(&view)))
}

/// Writes `part` into a window of `target`, which has the same dtype. The window must not overlap itself.
fn update(cx: &mut Context, [target, coordinates, part]: &[Value; 3]) -> Result<Value> {
    let (whole, rank) = (cx.expect_tensor(target)?, cx.expect_tensor(part)?.rank());
    let window = cx.expect_window(coordinates, rank)?;
    cx.emit(Update(window), &[target.clone(), part.clone()], whole.dtype, whole.shape.clone()).map(Value::Tensor)
}
