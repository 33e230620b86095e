//! The instructions that compute one register from others, for the operations that a chain cannot run.
//!
//! Lanes past the end of a tile hold stale values and are computed too, so no operation here may trap.

use std::hint::{black_box, select_unpredictable};

use super::{Constant, Frame, Instruction, Register};
use crate::cpu::copy::{CHUNK, Chunk, lanes};
use crate::cpu::element::{Flag, Lane, Number, with_lane, with_number};
use crate::cpu::math::binary::{self, Divide};
use crate::cpu::math::double::{SMALL, from_small, to_small};
use crate::cpu::math::{self, double};
use crate::cpu::simd::Simd;
use crate::{BinaryOp, DType, Scalar, ScalarType, UnaryOp};

const ILL_TYPED: &str = "the kernel is ill-typed";

/// The instruction `$to = $body`, lane by lane. Each parameter is named after the register that it comes from.
macro_rules! lanewise {
    ($simd:ident, $to:ident = |$($operand:ident: $type:ty),*| $body:expr) => {
        Instruction::simd::<$simd, _>(#[inline(always)] move |frame: &mut Frame| {
            $(let $operand = frame.value($operand);)*
            frame.fill($to, $($operand.step)|*, #[inline(always)] |at| {
                // SAFETY: the schedule gives each instruction operands of its types.
                $(let $operand = unsafe { $operand.chunk::<$type>(at) };)*
                lanes(#[inline(always)] |lane| {
                    $(let $operand = $operand[lane];)*
                    $body
                })
            });
        })
    };
}

/// Like [`lanewise`], for a fast `$body` that is right only where `$holds`. The rare other lanes are then recomputed
/// one at a time with `$exact`.
macro_rules! with_fallback {
    ($simd:ident, $to:ident = |$($operand:ident),*: $type:ty| $body:expr, if $holds:expr, else $exact:expr) => {
        Instruction::simd::<$simd, _>(#[inline(always)] move |frame: &mut Frame| {
            $(let $operand = frame.value($operand);)*
            let (step, mut failures) = ($($operand.step)|*, [0 as $type; CHUNK]);
            frame.fill($to, step, #[inline(always)] |at| {
                // SAFETY: the schedule gives each instruction operands of its types.
                $(let $operand = unsafe { $operand.chunk::<$type>(at) };)*
                failures = lanes(#[inline(always)] |lane| {
                    $(let $operand = $operand[lane];)*
                    select_unpredictable($holds, failures[lane], 1 as $type)
                });
                lanes(#[inline(always)] |lane| {
                    $(let $operand = $operand[lane];)*
                    $body
                })
            });
            if black_box(failures) != [0 as $type; CHUNK] {
                for point in 0..if step == 0 { CHUNK } else { frame.tile.points() } {
                    // SAFETY: a uniform value has all the lanes of one chunk, and any other value has the tile's.
                    $(let $operand = unsafe { $operand.lane::<$type>(point) };)*
                    let exact = if $holds { continue } else { $exact };
                    // SAFETY: as above.
                    unsafe { frame.value($to).set_lane(point, exact) };
                }
            }
        })
    };
}

pub fn constant(value: Scalar) -> Constant {
    let mut constant = Constant([0; _]);
    let start = constant.0.as_mut_ptr();
    // SAFETY: a constant is aligned, and has room for a chunk of any type.
    with_lane!(value.ty(), T => unsafe { start.cast::<Chunk<T>>().write([T::from_scalar(value); CHUNK]) });
    constant
}

pub fn number<S: Simd>(ty: ScalarType, to: Register, position: usize) -> Instruction {
    with_lane!(ty, T => Instruction::simd::<S, _>(#[inline(always)] move |frame: &mut Frame| {
        frame.splat(to, T::from_scalar(frame.numbers()[position]));
    }))
}

pub fn cast<S: Simd>([from, ty]: [ScalarType; 2], to: Register, a: Register) -> Instruction {
    macro_rules! from_integer {
        ($float:ty) => {
            with_fallback!(S, to = |a: i64| from_small(a) as $float, if (-SMALL..SMALL).contains(&a), else a as $float)
        };
    }
    macro_rules! to_integer {
        ($float:ty) => {
            with_fallback!(S, to = |a: $float| to_small(a.trunc().into()), if a.abs() < SMALL as $float, else a as i64)
        };
    }
    match [from, ty] {
        [ScalarType::I64, ScalarType::F32] => from_integer!(f32),
        [ScalarType::I64, ScalarType::F64] => from_integer!(f64),
        [ScalarType::F32, ScalarType::I64] => to_integer!(f32),
        [ScalarType::F64, ScalarType::I64] => to_integer!(f64),
        _ => with_lane!(from, A => with_lane!(ty, T => lanewise!(S, to = |a: A| a.cast::<T>()))),
    }
}

/// Wraps an integer to a narrow dtype. Floats are not handled here, since chains round them.
pub fn narrow<S: Simd>(dtype: DType, to: Register, a: Register) -> Instruction {
    let spare_bits = i64::BITS - 8 * dtype.bytes() as u32;
    match dtype {
        DType::U8 => lanewise!(S, to = |a: i64| a & 0xff),
        DType::I8 | DType::I16 | DType::I32 => lanewise!(S, to = |a: i64| a << spare_bits >> spare_bits),
        _ => unreachable!("{ILL_TYPED}"),
    }
}

pub fn select<S: Simd>(ty: ScalarType, to: Register, [condition, a, b]: [Register; 3]) -> Instruction {
    match ty {
        ScalarType::Bool | ScalarType::F32 => select_bits::<S, u32>(to, [condition, a, b]),
        ScalarType::I64 | ScalarType::F64 => select_bits::<S, u64>(to, [condition, a, b]),
    }
}

fn select_bits<S: Simd, T: Copy>(to: Register, [condition, a, b]: [Register; 3]) -> Instruction {
    lanewise!(S, to = |condition: Flag, a: T, b: T| if condition.is_set() { a } else { b })
}

pub fn unary<S: Simd>(op: UnaryOp, ty: ScalarType, to: Register, a: Register) -> Instruction {
    macro_rules! on_floats {
        ($($method:tt)*) => {
            match ty {
                ScalarType::F32 => lanewise!(S, to = |a: f32| a.$($method)*()),
                _ => lanewise!(S, to = |a: f64| a.$($method)*()),
            }
        };
    }
    macro_rules! periodic {
        (|$a:ident: $type:ty| $body:expr) => {
            with_fallback!(S, to = |$a: $type| $body, if $a.abs() <= math::MAX_ANGLE.into(), else apply_unary(op, $a))
        };
    }
    match (op, ty) {
        (UnaryOp::Not, ScalarType::Bool) => lanewise!(S, to = |a: Flag| Flag(a.0 ^ 1)),
        (UnaryOp::Not, _) => lanewise!(S, to = |a: i64| !a),
        (UnaryOp::Neg, _) => lanewise!(S, to = |a: i64| a.negated()),
        (UnaryOp::Abs, _) => lanewise!(S, to = |a: i64| a.magnitude()),
        (UnaryOp::Floor, _) => on_floats!(floor),
        (UnaryOp::Ceil, _) => on_floats!(ceil),
        (UnaryOp::Round, _) => on_floats!(round_ties_even),
        (UnaryOp::Trunc, _) => on_floats!(trunc),
        (UnaryOp::Expm1, ScalarType::F32) => lanewise!(S, to = |a: f32| math::expm1::<S>(a)),
        (UnaryOp::Log, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log::<S>(a)),
        (UnaryOp::Log1p, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log1p::<S>(a)),
        (UnaryOp::Log2, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log2::<S>(a)),
        (UnaryOp::Log10, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log10::<S>(a)),
        (UnaryOp::Tanh, ScalarType::F32) => lanewise!(S, to = |a: f32| math::tanh::<S>(a)),
        (UnaryOp::Erf, ScalarType::F32) => lanewise!(S, to = |a: f32| math::erf::<S>(a)),
        (UnaryOp::Atan, ScalarType::F32) => lanewise!(S, to = |a: f32| binary::atan2::<S>(a, 1.0)),
        (UnaryOp::Sin, ScalarType::F32) => periodic!(|a: f32| math::sin::<S>(a)),
        (UnaryOp::Cos, ScalarType::F32) => periodic!(|a: f32| math::cos::<S>(a)),
        (UnaryOp::Tan, ScalarType::F32) => periodic!(|a: f32| math::sin::<S>(a) / math::cos::<S>(a)),
        (UnaryOp::Log, _) => lanewise!(S, to = |a: f64| double::log::<S>(a)),
        (UnaryOp::Log1p, _) => lanewise!(S, to = |a: f64| double::log1p::<S>(a)),
        (UnaryOp::Tanh, _) => lanewise!(S, to = |a: f64| double::tanh::<S>(a)),
        (UnaryOp::Sin, _) => periodic!(|a: f64| double::sin::<S>(a)),
        (UnaryOp::Cos, _) => periodic!(|a: f64| double::cos::<S>(a)),
        _ => with_number!(ty, T => scalar_fallback(to, [a, a], move |a: T, _| apply_unary(op, a))),
    }
}

#[inline(never)]
fn apply_unary<T: Lane>(op: UnaryOp, a: T) -> T {
    T::from_scalar(op.apply(a.scalar()).expect(ILL_TYPED))
}

pub fn binary<S: Simd>(op: BinaryOp, ty: ScalarType, to: Register, [a, b]: [Register; 2]) -> Instruction {
    macro_rules! division {
        ($type:ty, $part:tt) => {
            with_fallback!(S, to = |a, b: $type| a.divide(b).$part, if a.is_moderate(b), else apply_binary(op, a, b))
        };
    }
    match (op, ty) {
        (BinaryOp::Add, _) => lanewise!(S, to = |a: i64, b: i64| a.plus(b)),
        (BinaryOp::Sub, _) => lanewise!(S, to = |a: i64, b: i64| a.minus(b)),
        (BinaryOp::Mul, _) => lanewise!(S, to = |a: i64, b: i64| a.times(b)),
        (BinaryOp::Min, _) => lanewise!(S, to = |a: i64, b: i64| a.nan_min(b)),
        (BinaryOp::Max, _) => lanewise!(S, to = |a: i64, b: i64| a.nan_max(b)),
        (BinaryOp::Lt, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a < b))),
        (BinaryOp::Le, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a <= b))),
        (BinaryOp::Eq, _) => with_lane!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a == b))),
        (BinaryOp::Ne, _) => with_lane!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a != b))),
        (BinaryOp::And, ScalarType::Bool) => lanewise!(S, to = |a: u32, b: u32| a & b),
        (BinaryOp::Or, ScalarType::Bool) => lanewise!(S, to = |a: u32, b: u32| a | b),
        (BinaryOp::Xor, ScalarType::Bool) => lanewise!(S, to = |a: u32, b: u32| a ^ b),
        (BinaryOp::And, _) => lanewise!(S, to = |a: u64, b: u64| a & b),
        (BinaryOp::Or, _) => lanewise!(S, to = |a: u64, b: u64| a | b),
        (BinaryOp::Xor, _) => lanewise!(S, to = |a: u64, b: u64| a ^ b),
        (BinaryOp::Shl, _) => lanewise!(S, to = |a: u64, b: u64| if b < 64 { a << b } else { 0 }),
        (BinaryOp::Shr, _) => lanewise!(S, to = |a: i64, b: u64| a >> b.min(63)),
        (BinaryOp::FloorDiv, ScalarType::I64) => division!(i64, 0),
        (BinaryOp::FloorDiv, ScalarType::F32) => division!(f32, 0),
        (BinaryOp::Mod, ScalarType::I64) => division!(i64, 1),
        (BinaryOp::Mod, ScalarType::F32) => division!(f32, 1),
        (BinaryOp::Pow, ScalarType::F32) => lanewise!(S, to = |a: f32, b: f32| binary::pow::<S>(a, b)),
        (BinaryOp::Atan2, ScalarType::F32) => lanewise!(S, to = |a: f32, b: f32| binary::atan2::<S>(a, b)),
        _ => with_number!(ty, T => scalar_fallback(to, [a, b], move |a: T, b| apply_binary(op, a, b))),
    }
}

#[inline(never)]
fn apply_binary<T: Lane>(op: BinaryOp, a: T, b: T) -> T {
    T::from_scalar(op.apply(a.scalar(), b.scalar()).expect(ILL_TYPED))
}

/// An instruction for an operation with no SIMD form. It calls `apply` only for the tile's own points.
fn scalar_fallback<T: Lane>(
    to: Register,
    [a, b]: [Register; 2],
    apply: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Instruction {
    Instruction::scalar(move |frame| {
        let (a, b, points) = (frame.value(a), frame.value(b), frame.tile.points());
        // SAFETY: both operands have type `T`, and only points of the tile are asked for.
        let at = |point| unsafe { apply(a.lane(point), b.lane(point)) };
        if a.step | b.step == 0 {
            return frame.splat(to, at(0));
        }
        let to = frame.define::<T>(to, 1);
        // SAFETY: a register has room for a tile.
        (0..points).for_each(|point| unsafe { to.add(point).write_unaligned(at(point)) });
    })
}
