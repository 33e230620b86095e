//! The primitives that depend on the order of elements along a dimension: scans and sorts.

use tl_kernels::{DType, ReduceOp, Routine, Scan, Sort};

use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![scan, sort];

impl Context {
    /// The running sums, products or maxima along a dimension.
    pub(super) fn scanned(&mut self, tensor: &Tensor, op: ReduceOp, dimension: usize) -> Result<Tensor> {
        let (outer, rest) = tensor.shape.split_at(dimension);
        let shape = vec![outer.iter().product(), rest[0].clone(), rest[1..].iter().product()];
        let lines = Value::Tensor(self.reshaped(tensor, shape.clone())?);
        let scanned = self.emit(Routine::Scan(Scan(op)), &[lines], tensor.dtype, shape)?;
        self.reshaped(&scanned, tensor.shape.clone())
    }
}

/// The running `"sum"`, `"prod"` or `"max"` of a tensor that is not bool.
fn scan(cx: &mut Context, [name, tensor, dim]: &[Value; 3]) -> Result<Value> {
    let name = cx.expect_constant_str(name, "an operation")?;
    let op = Scan::OPS.into_iter().find(|op| *op.name() == *name).expect("the library names an operation");
    let tensor = cx.expect_tensor(tensor)?;
    let dimension = cx.expect_dimension(dim, tensor.rank())?;
    cx.scanned(&tensor, op, dimension).map(Value::Tensor)
}

/// Argsort: returns the indices that sort the last dimension.
fn sort(cx: &mut Context, all @ [tensor, descending]: &[Value; 2]) -> Result<Value> {
    let shape = cx.expect_tensor(tensor)?.shape.clone();
    let op = Routine::Sort(Sort { descending: matches!(descending, Value::Bool(true)) });
    cx.emit(op, &all[..1], DType::I64, shape).map(Value::Tensor)
}
