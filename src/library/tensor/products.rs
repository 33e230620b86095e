//! The matrix product and attention.

use tl_kernels::{AttentionOutput, DType, Quantization};

use crate::ir::{Attention, Primitive, Size};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Tensor, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![attention, dequantize];

/// The batch dimensions of a tensor that has at least two more.
fn batch_of(tensor: &Tensor) -> &[Size] {
    &tensor.shape[..tensor.rank() - 2]
}

fn rows_of(tensor: &Tensor) -> &Size {
    &tensor.shape[tensor.rank().saturating_sub(2)]
}

fn columns_of(tensor: &Tensor) -> &Size {
    &tensor.shape[tensor.rank() - 1]
}

impl Context {
    /// `left @ right`
    pub fn matmul(&mut self, left: &Tensor, right: &Tensor) -> Result<Tensor> {
        let operands = [left, right].map(|side| Value::Tensor(side.clone()));
        if left.rank() == 0 || right.rank() == 0 || left.dtype == DType::Bool {
            return Err(self.inapplicable(&operands));
        }
        self.check_one_dtype(&[left, right])?;
        let message =
            format!("`{}` cannot multiply the shapes {{}} and {{}}: the inner sizes differ", self.site.operation);
        let depth = self.agree(columns_of(left), rows_of(right), &message, &[&left.shape, &right.shape])?;
        self.colocated(&operands, |cx| match right.rank() {
            1 | 2 => cx.rows_by_matrix(left, right, &depth),
            _ => cx.batched_product(left, right, &depth),
        })
    }

    fn check_one_dtype(&self, tensors: &[&Tensor]) -> Result<()> {
        let first = tensors[0].dtype;
        let Some(other) = tensors.iter().find(|tensor| tensor.dtype != first) else { return Ok(()) };
        let error = self.complaint(format!("needs operands of one dtype, but got {first} and {}", other.dtype));
        Err(error.help(format!("convert one with `.to({})`", first.max(other.dtype))))
    }

    /// All of `left`'s leading dimensions become the rows of one product, so that `right` is read once.
    fn rows_by_matrix(&mut self, left: &Tensor, right: &Tensor, depth: &Size) -> Result<Tensor> {
        let (leading, trailing) = (&left.shape[..left.rank() - 1], &right.shape[1..]);
        let rows = self.reshaped(left, vec![leading.iter().product(), columns_of(left).clone()])?;
        let matrix = self.reshaped(right, vec![right.shape[0].clone(), trailing.iter().product()])?;
        let product = self.contract(&rows, &matrix, &[], depth)?;
        self.reshaped(&product, [leading, trailing].concat())
    }

    fn batched_product(&mut self, left: &Tensor, right: &Tensor, depth: &Size) -> Result<Tensor> {
        if left.rank() > 1 {
            let batch = self.broadcast_shapes(batch_of(left), batch_of(right))?;
            return self.contract(left, right, &batch, depth);
        }
        let row = self.reshaped(left, vec![Size::from(1), left.shape[0].clone()])?;
        let product = self.contract(&row, right, batch_of(right), depth)?;
        self.reshaped(&product, [batch_of(right), &[columns_of(right).clone()]].concat())
    }

    fn contract(&mut self, left: &Tensor, right: &Tensor, batch: &[Size], depth: &Size) -> Result<Tensor> {
        let (rows, columns) = (rows_of(left), columns_of(right));
        let operands = [self.batched(left, batch, [rows, depth])?, self.batched(right, batch, [depth, columns])?];
        self.emit(Primitive::Contract, &operands, left.dtype, [batch, &[rows.clone(), columns.clone()]].concat())
    }

    fn batched(&mut self, tensor: &Tensor, batch: &[Size], matrix: [&Size; 2]) -> Result<Value> {
        self.broadcast_unchecked(tensor, batch.iter().chain(matrix).cloned().collect()).map(Value::Tensor)
    }
}

/// The library has checked the dtypes, and has given the codes the shape that the scales imply.
fn dequantize(cx: &mut Context, all @ [_, scales]: &[Value; 2]) -> Result<Value> {
    let mut shape = cx.expect_tensor(scales)?.shape.clone();
    shape.last_mut().into_iter().for_each(|groups| *groups = &*groups * &Size::from(Quantization::GROUP as i64));
    cx.emit(Primitive::Dequantize, all, DType::F32, shape).map(Value::Tensor)
}

/// The tensors are float and have at least two dimensions, and their batches broadcast. `mask` may be `none`, and
/// `scale` is a float. Query `i` sees the keys up to `i + diagonal`, or all if that is `none`. `dropout` is `none`, or a
/// list of a float probability, a seed and a call.
fn attention(
    cx: &mut Context,
    all @ [query, key, value, mask, diagonal, scale, dropout]: &[Value; 7],
) -> Result<Value> {
    let (query, key, value) = (cx.expect_tensor(query)?, cx.expect_tensor(key)?, cx.expect_tensor(value)?);
    cx.check_one_dtype(&[&query, &key, &value])?;
    let operation = cx.site.operation;
    let message = format!("`{operation}` needs queries and keys of one width, but got the shapes {{}} and {{}}");
    let depth = cx.agree(columns_of(&query), columns_of(&key), &message, &[&query.shape, &key.shape])?;
    let message = format!("`{operation}` needs as many values as keys, but got the shapes {{}} and {{}}");
    let keys = cx.agree(rows_of(&value), rows_of(&key), &message, &[&value.shape, &key.shape])?;
    let batch = cx.broadcast_shapes(batch_of(&query), batch_of(&key))?;
    let batch = cx.broadcast_shapes(&batch, batch_of(&value))?;
    let diagonal = if diagonal.is_none() { None } else { Some(cx.expect_int(diagonal, "a diagonal")?) };
    let (queries, features) = (rows_of(&query), columns_of(&value));
    cx.colocated(&all[..4], |cx| {
        let mut operands = vec![
            cx.batched(&query, &batch, [queries, &depth])?,
            cx.batched(&key, &batch, [&keys, &depth])?,
            cx.batched(&value, &batch, [&keys, features])?,
            scale.clone(),
        ];
        if let Value::Tensor(mask) = mask {
            operands.push(Value::Tensor(cx.expanded(mask, [&batch[..], &[queries.clone(), keys.clone()]].concat())?));
        }
        let shape = [&batch[..], &[queries.clone(), features.clone()]].concat();
        if let Value::List(numbers) = dropout {
            operands.extend(numbers.iter().cloned());
        }
        let (has_mask, has_dropout) = (!mask.is_none(), !dropout.is_none());
        cx.emit(
            Attention { output: AttentionOutput::Result, diagonal, has_mask, has_dropout },
            &operands,
            query.dtype,
            shape,
        )
        .map(Value::Tensor)
    })
}
