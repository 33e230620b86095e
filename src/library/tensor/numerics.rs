//! The primitives of linear algebra and of Fourier transforms. The library has checked and arranged their operands.

use tl_kernels::{Factorize, Fourier, Routine, Substitute};

use crate::ir::{Size, stacked_height};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![factorize, factorizes_on_gpu, substitute, fourier];

impl Context {
    fn expect_factorization(&mut self, name: &Value) -> Result<Factorize> {
        let name = self.expect_constant_str(name, "an operation")?;
        let with_vectors =
            [true, false].map(|has_vectors| [Factorize::Svd { has_vectors }, Factorize::Eigh { has_vectors }]);
        let mut all = [Factorize::Cholesky, Factorize::Lu, Factorize::Qr].into_iter().chain(with_vectors.concat());
        Ok(all.find(|it| *it.name() == *name).expect("the library names a factorization"))
    }
}

/// The stacked factors, of this width, of `[batch, m, n]`.
fn factorize(cx: &mut Context, all @ [name, matrices, width]: &[Value; 3]) -> Result<Value> {
    let (factorize, matrices) = (cx.expect_factorization(name)?, cx.expect_tensor(matrices)?);
    let height = stacked_height(factorize, &matrices.shape[1], &matrices.shape[2]);
    let shape = vec![matrices.shape[0].clone(), height, cx.expect_int(width, "a size")?];
    cx.emit(Routine::Factorize(factorize), &all[1..2], matrices.dtype, shape).map(Value::Tensor)
}

fn factorizes_on_gpu(cx: &mut Context, [name, width]: &[Value; 2]) -> Result<Value> {
    Ok(Value::Bool(cx.expect_factorization(name)?.runs_on_gpu(cx.expect_int(width, "a size")?.as_constant())))
}

fn substitute(cx: &mut Context, all @ [_, sides, is_upper, is_unit]: &[Value; 4]) -> Result<Value> {
    let [is_upper, is_unit] = [is_upper, is_unit].map(|flag| matches!(flag, Value::Bool(true)));
    let (op, sides) = (Routine::Substitute(Substitute { is_upper, is_unit }), cx.expect_tensor(sides)?);
    cx.emit(op, &all[..2], sides.dtype, sides.shape.clone()).map(Value::Tensor)
}

/// Transforms `[2?, outer, _, inner]` into a signal with `length` in the place of the `_`.
fn fourier(cx: &mut Context, all @ [name, signal, length]: &[Value; 3]) -> Result<Value> {
    let (name, signal) = (cx.expect_constant_str(name, "an operation")?, cx.expect_tensor(signal)?);
    let kinds = [Fourier::Forward, Fourier::Inverse, Fourier::FromReal, Fourier::ToReal];
    let fourier = kinds.into_iter().find(|it| *it.name() == *name).expect("the library names a transform");
    let [outer, inner] = [3, 1].map(|from_end| signal.shape[signal.rank() - from_end].clone());
    let parts = (fourier != Fourier::ToReal).then(|| Size::from(2));
    let shape = parts.into_iter().chain([outer, cx.expect_int(length, "a size")?, inner]).collect();
    cx.emit(Routine::Fourier(fourier), &all[1..2], signal.dtype, shape).map(Value::Tensor)
}
