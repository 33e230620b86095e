//! `vmap`: traces a function for one row, and passes the block to `batching`.

use std::collections::HashMap;

use tl_kernels::DType;
use tl_runtime::host::BinaryOp;

use super::builtins::{Intrinsic, intrinsics};
use super::gradients::trace;
use super::{Caller, Context, Error, Result, Tensor, Value};
use crate::batching::{Divergence, DivergenceKind, vectorize};
use crate::ir::{self, Iota, Op, Size, Transfer};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![mapped_row; calling map_rows];

/// Calls `function` with `tree`, of whose tensors it sees one row. Each tensor in the result has all the rows.
fn map_rows(caller: &mut dyn Caller, [function, tree]: &[Value; 2]) -> Result<Value> {
    let cx = caller.context();
    let wholes = Vec::from_iter(tree.tensors());
    let mut rows = wholes.first().ok_or_else(|| cx.complaint("needs a tensor to map over"))?.shape[0].clone();
    for whole in &wholes {
        let message = "`vmap` needs one size along the mapped dimensions, but got {} and {}";
        rows = cx.agree(&rows, &whole.shape[0], message, &[&wholes[0].shape[..1], &whole.shape[..1]])?;
    }
    let numbers = cx.annotated(None, |cx| cx.emit(Iota(0), &[], DType::I64, vec![rows.clone()]))?;
    let (mut inputs, mut seen) = (HashMap::new(), Vec::new());
    for whole in wholes.into_iter().chain([&numbers]) {
        let row = cx.new_tensor(whole.dtype, whole.shape[1..].to_vec(), whole.home);
        inputs.insert(row.id, cx.with_equal_shape(whole, with_rows(&rows, &row))?.id);
        seen.push(row);
    }
    cx.vmaps.extend(seen.pop().map(|number| (rows.clone(), number)));
    let is_tensor = |leaf: &Value| leaf.as_tensor().is_some();
    let traced = trace(caller, 0, |caller| caller.call(function, vec![tree.with_tensors(is_tensor, &seen)]));
    let cx = caller.context();
    cx.vmaps.pop();
    let (result, block) = traced?;
    if let Some(other) = result.leaves().find(|leaf| !is_tensor(leaf) && !leaf.is_none()) {
        return Err(cx.needs("a function that returns tensors", other).help("`tensor(x)` makes one of a number"));
    }
    let outputs = Vec::from_iter(result.tensors().map(|tensor| tensor.id));
    let batched = vectorize(&mut cx.builder, block, &rows, inputs, &outputs, cx.site.span);
    let batched = batched.map_err(|divergence| cx.diverged(divergence))?;
    let results = result.tensors().zip(batched).map(|(row, batched)| cx.all_rows(&rows, row, batched));
    Ok(result.with_tensors(is_tensor, &results.collect::<Result<Vec<_>>>()?))
}

fn with_rows(rows: &Size, row: &Tensor) -> Vec<Size> {
    [std::slice::from_ref(rows), &row.shape].concat()
}

impl Context {
    fn all_rows(&mut self, rows: &Size, row: &Tensor, batched: ir::Value) -> Result<Tensor> {
        self.check_shape(&with_rows(rows, row))?;
        let whole = self.new_tensor(row.dtype, with_rows(rows, row), row.home);
        self.push(Op::Transfer(Transfer::Place), vec![batched], vec![whole.id]);
        Ok(whole)
    }

    fn diverged(&self, Divergence { span, kind }: Divergence) -> Error {
        let (subject, help) = match kind {
            DivergenceKind::Condition => (
                "condition",
                "compute both sides and choose with `where(condition, a, b)`; give a loop the same iterations in every row",
            ),
            DivergenceKind::Size => {
                ("size or position", "keep the full size and mask with `where`, or index with a tensor")
            }
            DivergenceKind::Number => ("number", "compute with the tensor itself, and check it outside `vmap`"),
            DivergenceKind::Effect => ("effect", "return the tensor, and print or save it outside `vmap`"),
        };
        Error::new(span, format!("this {subject} differs from row to row, where only a tensor's elements may"))
            .also(self.site.span, "the rows are mapped here")
            .help(help)
    }
}

/// Inside `vmap`, the row's number as a 0-d tensor and how many rows there are, over all the `vmap`s. Else `none`.
fn mapped_row(cx: &mut Context, []: &[Value; 0]) -> Result<Value> {
    let (mut number, mut count) = (Value::Int(0), Size::from(1));
    for (rows, row) in cx.vmaps.clone() {
        let rows_here = cx.int(&rows);
        let before = cx.binary(BinaryOp::Mul, &number, &rows_here)?;
        (number, count) = (cx.binary(BinaryOp::Add, &before, &Value::Tensor(row))?, &count * &rows);
    }
    Ok(if cx.vmaps.is_empty() { Value::None } else { Value::list(vec![number, cx.int(&count)]) })
}
