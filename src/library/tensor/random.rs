//! The intrinsics for the counter-based random number generator.

use tl_kernels::DType;
use tl_runtime::host::HostOp;
use tl_runtime::value::Kind;

use crate::ir::{Elementwise, Op, Type};
use crate::library::builtins::{Intrinsic, intrinsics};
use crate::library::{Context, Result, Value};

pub const INTRINSICS: &[Intrinsic] = intrinsics![seed, advance_rng, word_positions, random_word];

/// Seeds the generator. The caller has checked that the argument is an int.
fn seed(cx: &mut Context, operands: &[Value; 1]) -> Result<Value> {
    let operands = cx.operands(operands);
    cx.push(Op::Host(HostOp::Seed), operands, Vec::new());
    cx.effects += 1;
    Ok(Value::None)
}

/// Makes one call of the generator, and returns the seed and the call's number.
fn advance_rng(cx: &mut Context, []: &[Value; 0]) -> Result<Value> {
    let rng_state = [Type::INT; 2].map(|int| cx.builder.values.add(int));
    cx.push(Op::Host(HostOp::AdvanceRng), Vec::new(), rng_state.to_vec());
    Ok(Value::list(rng_state.map(|int| Value::run_time(int, Kind::Int)).to_vec()))
}

/// An i64 tensor of this shape, in which each element is its own row-major position.
fn word_positions(cx: &mut Context, [shape]: &[Value; 1]) -> Result<Value> {
    let shape = cx.expect_shape(shape)?;
    cx.linear_indices(shape).map(Value::Tensor)
}

/// The words at these positions of one call of the generator, as unsigned.
fn random_word(cx: &mut Context, operands @ [positions, _, _]: &[Value; 3]) -> Result<Value> {
    let shape = cx.expect_tensor(positions)?.shape.clone();
    cx.emit(Elementwise::RandomWord, operands, DType::I64, shape).map(Value::Tensor)
}
