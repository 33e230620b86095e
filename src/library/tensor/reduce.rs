//! The reduction primitive.

use tl_kernels::{DType, ReduceOp};

use crate::ir::{Reduce, Size};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![dimensions, reduce];

impl Context {
    /// The dimensions that `dim` names, in order: one, a list, or all for `none`. A 0-d tensor takes 0 and -1.
    fn reduced_dimensions(&mut self, dim: &Value, rank: usize) -> Result<Vec<usize>> {
        let named = match dim {
            Value::None => return Ok((0..rank).collect()),
            Value::List(named) => &named[..],
            one => std::slice::from_ref(one),
        };
        let mut dimensions =
            named.iter().map(|dim| self.expect_dimension(dim, rank.max(1))).collect::<Result<Vec<_>>>()?;
        dimensions.sort_unstable();
        if let Some(pair) = dimensions.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(self.complaint(format!("got the dimension {} twice", pair[0])));
        }
        dimensions.retain(|&dimension| dimension < rank);
        Ok(dimensions)
    }
}

fn dimensions(cx: &mut Context, [tensor, dim]: &[Value; 2]) -> Result<Value> {
    let rank = cx.expect_tensor(tensor)?.rank();
    Ok(Value::list(cx.reduced_dimensions(dim, rank)?.into_iter().map(Value::count).collect()))
}

/// Applies the named [`ReduceOp`] to a tensor that is not bool. With no elements it gives the operation's identity.
fn reduce(cx: &mut Context, all @ [name, operand, dim, keepdim]: &[Value; 4]) -> Result<Value> {
    let name = cx.expect_constant_str(name, "an operation")?;
    let op = *ReduceOp::ALL.iter().find(|op| *op.name() == *name).expect("the library names an operation");
    let tensor = cx.expect_tensor(operand)?;
    if !op.accepts(tensor.dtype.computed_as()) {
        return Err(cx.inapplicable(&all[1..2]));
    }
    let &Value::Bool(keepdim) = keepdim else { return Err(cx.needs_constant("`keepdim`", keepdim)) };
    let dimensions = cx.reduced_dimensions(dim, tensor.rank())?;
    let sizes =
        || tensor.shape.iter().enumerate().map(|(axis, size)| (!dimensions.contains(&axis)).then(|| size.clone()));
    let (shape, with_ones) = (sizes().flatten().collect(), sizes().map(|size| size.unwrap_or(Size::from(1))).collect());
    cx.colocated(&all[1..2], |cx| {
        let reduced = match (dimensions.is_empty(), op.gives_position()) {
            (true, true) => cx.filled(&Value::Int(0), DType::I64, shape)?,
            (true, false) => cx.unchanged(&tensor),
            (false, gives_position) => {
                let dtype = if gives_position { DType::I64 } else { tensor.dtype };
                cx.emit(Reduce { op, dimensions: dimensions.clone() }, &all[1..2], dtype, shape)?
            }
        };
        Ok(Value::Tensor(if keepdim { cx.reshaped(&reduced, with_ones)? } else { reduced }))
    })
}
