//! The instructions that compute one register from others.
//!
//! Lanes past the end of a tile hold leftovers and are computed too, so no operation here may trap.

use super::{Frame, Instruction, Register};
use crate::cpu::copy::{CHUNK, Chunk, lanes};
use crate::cpu::element::{Element, Flag, Lane, Number, with_element, with_lane, with_number};
use crate::cpu::math;
use crate::cpu::simd::Simd;
use crate::{BinaryOp, DType, Scalar, ScalarType, UnaryOp};

const ILL_TYPED: &str = "the kernel is ill-typed";

/// The instruction `$to = $body`, lane by lane. Each parameter is named after the register that it comes from.
macro_rules! lanewise {
    ($simd:ident, $to:ident = |$($operand:ident: $type:ty),*| $body:expr) => {
        $simd::boxed(#[inline(always)] move |frame: &mut Frame| {
            $(let $operand = frame.value($operand);)*
            frame.fill($to, $($operand.step)|*, #[inline(always)] |index| {
                // SAFETY: the schedule gives each instruction operands of its types.
                $(let $operand = unsafe { $operand.chunk::<$type>(index) };)*
                lanes(#[inline(always)] |lane| {
                    $(let $operand = $operand[lane];)*
                    $body
                })
            });
        })
    };
}

pub fn constant<S: Simd>(to: Register, value: Scalar) -> Instruction {
    with_lane!(value.ty(), T => {
        let value = T::from_scalar(value);
        S::boxed(#[inline(always)] move |frame: &mut Frame| frame.splat(to, value))
    })
}

pub fn number<S: Simd>(ty: ScalarType, to: Register, position: usize) -> Instruction {
    with_lane!(ty, T => S::boxed(#[inline(always)] move |frame: &mut Frame| {
        frame.splat(to, T::from_scalar(frame.numbers()[position]));
    }))
}

pub fn cast<S: Simd>([from, ty]: [ScalarType; 2], to: Register, a: Register) -> Instruction {
    with_lane!(from, A => with_lane!(ty, T => lanewise!(S, to = |a: A| a.cast::<T>())))
}

pub fn narrow<S: Simd>(dtype: DType, to: Register, a: Register) -> Instruction {
    with_element!(dtype, E => lanewise!(S, to = |a: <E as Element>::Lane| E::narrow(a).widen()))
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

/// Two additions, subtractions or multiplications as one instruction: `(a inner b) outer c`.
#[derive(Clone, Copy)]
pub struct Pair {
    pub inner: BinaryOp,
    pub outer: BinaryOp,
    /// Whether it is `c outer (a inner b)` instead.
    pub is_reversed: bool,
    /// Whether it is the square of `a - b`, with no use for `c`.
    pub is_square: bool,
}

impl Pair {
    pub fn takes(op: BinaryOp) -> bool {
        matches!(op, BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul)
    }
}

pub fn pair<S: Simd>(pair: Pair, ty: ScalarType, to: Register, operands: [Register; 3]) -> Instruction {
    with_number!(ty, T => pair_of::<S, T>(pair, to, operands))
}

fn pair_of<S: Simd, T: Number>(pair: Pair, to: Register, [a, b, c]: [Register; 3]) -> Instruction {
    use BinaryOp::{Add, Mul, Sub};
    macro_rules! after {
        ($inner:ident) => {
            match pair.outer {
                Add => lanewise!(S, to = |a: T, b: T, c: T| a.$inner(b).plus(c)),
                Sub if pair.is_reversed => lanewise!(S, to = |a: T, b: T, c: T| c.minus(a.$inner(b))),
                Sub => lanewise!(S, to = |a: T, b: T, c: T| a.$inner(b).minus(c)),
                _ => lanewise!(S, to = |a: T, b: T, c: T| a.$inner(b).times(c)),
            }
        };
    }
    match (pair.inner, pair.outer) {
        _ if pair.is_square => lanewise!(S, to = |a: T, b: T| a.minus(b).times(a.minus(b))),
        (Add, _) => after!(plus),
        (Sub, _) => after!(minus),
        (_, Mul) => lanewise!(S, to = |a: T, b: T, c: T| a.times(b).times(c)),
        (_, Add) => lanewise!(S, to = |a: T, b: T, c: T| S::mul_add(a, b, c)),
        _ if pair.is_reversed => lanewise!(S, to = |a: T, b: T, c: T| S::mul_add(a.negated(), b, c)),
        _ => lanewise!(S, to = |a: T, b: T, c: T| S::mul_add(a, b, c.negated())),
    }
}

pub fn unary<S: Simd>(op: UnaryOp, ty: ScalarType, to: Register, a: Register) -> Instruction {
    macro_rules! on_floats {
        ($($method:tt)*) => {
            if ty == ScalarType::F32 { lanewise!(S, to = |a: f32| a.$($method)*()) } else { lanewise!(S, to = |a: f64| a.$($method)*()) }
        };
    }
    match (op, ty) {
        (UnaryOp::Not, ScalarType::Bool) => lanewise!(S, to = |a: Flag| Flag(a.0 ^ 1)),
        (UnaryOp::Not, _) => lanewise!(S, to = |a: i64| !a),
        (UnaryOp::Neg, _) => with_number!(ty, T => lanewise!(S, to = |a: T| a.negated())),
        (UnaryOp::Abs, _) => with_number!(ty, T => lanewise!(S, to = |a: T| a.magnitude())),
        (UnaryOp::Sqrt, _) => on_floats!(sqrt),
        (UnaryOp::Rsqrt, _) => on_floats!(sqrt().recip),
        (UnaryOp::Floor, _) => on_floats!(floor),
        (UnaryOp::Ceil, _) => on_floats!(ceil),
        (UnaryOp::Round, _) => on_floats!(round_ties_even),
        (UnaryOp::Trunc, _) => on_floats!(trunc),
        (UnaryOp::Exp, ScalarType::F32) => lanewise!(S, to = |a: f32| math::exp::<S>(a)),
        (UnaryOp::Expm1, ScalarType::F32) => lanewise!(S, to = |a: f32| math::expm1::<S>(a)),
        (UnaryOp::Log, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log::<S>(a)),
        (UnaryOp::Log1p, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log1p::<S>(a)),
        (UnaryOp::Log2, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log2::<S>(a)),
        (UnaryOp::Log10, ScalarType::F32) => lanewise!(S, to = |a: f32| math::log10::<S>(a)),
        (UnaryOp::Tanh, ScalarType::F32) => lanewise!(S, to = |a: f32| math::tanh::<S>(a)),
        (UnaryOp::Erf, ScalarType::F32) => lanewise!(S, to = |a: f32| math::erf::<S>(a)),
        (UnaryOp::Sin, ScalarType::F32) => periodic::<S>(
            op,
            to,
            a,
            #[inline(always)]
            |x| math::sin::<S>(x),
        ),
        (UnaryOp::Cos, ScalarType::F32) => periodic::<S>(
            op,
            to,
            a,
            #[inline(always)]
            |x| math::cos::<S>(x),
        ),
        (UnaryOp::Tan, ScalarType::F32) => periodic::<S>(
            op,
            to,
            a,
            #[inline(always)]
            |x| math::sin::<S>(x) / math::cos::<S>(x),
        ),
        _ => with_number!(ty, T => singly(to, [a, a], move |a: T, _| apply_unary(op, a))),
    }
}

fn apply_unary<T: Lane>(op: UnaryOp, a: T) -> T {
    T::from_scalar(op.apply(a.scalar()).expect(ILL_TYPED))
}

/// `moderate` computes `op` up to [`math::LARGEST_ANGLE`].
fn periodic<S: Simd>(
    op: UnaryOp,
    to: Register,
    a: Register,
    moderate: impl Fn(f32) -> f32 + Send + Sync + 'static,
) -> Instruction {
    #[cold]
    fn mend(op: UnaryOp, angles: Chunk<f32>, results: Chunk<f32>) -> Chunk<f32> {
        lanes(
            |lane| if angles[lane].abs() > math::LARGEST_ANGLE { apply_unary(op, angles[lane]) } else { results[lane] },
        )
    }
    S::boxed(
        #[inline(always)]
        move |frame: &mut Frame| {
            let a = frame.value(a);
            frame.fill(
                to,
                a.step,
                #[inline(always)]
                |index| {
                    // SAFETY: the operand is an f32.
                    let angles = unsafe { a.chunk::<f32>(index) };
                    let results = lanes(
                        #[inline(always)]
                        |lane| moderate(angles[lane]),
                    );
                    let any_is_large =
                        angles.iter().fold(false, |any, angle| any | (angle.abs() > math::LARGEST_ANGLE));
                    if any_is_large { mend(op, angles, results) } else { results }
                },
            );
        },
    )
}

pub fn binary<S: Simd>(op: BinaryOp, ty: ScalarType, to: Register, [a, b]: [Register; 2]) -> Instruction {
    match (op, ty) {
        (BinaryOp::Add, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| a.plus(b))),
        (BinaryOp::Sub, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| a.minus(b))),
        (BinaryOp::Mul, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| a.times(b))),
        (BinaryOp::Min, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| a.least(b))),
        (BinaryOp::Max, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| a.greatest(b))),
        (BinaryOp::Lt, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a < b))),
        (BinaryOp::Le, _) => with_number!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a <= b))),
        (BinaryOp::Eq, _) => with_lane!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a == b))),
        (BinaryOp::Ne, _) => with_lane!(ty, T => lanewise!(S, to = |a: T, b: T| Flag::from(a != b))),
        (BinaryOp::Div, ScalarType::F32) => lanewise!(S, to = |a: f32, b: f32| a / b),
        (BinaryOp::Div, _) => lanewise!(S, to = |a: f64, b: f64| a / b),
        (BinaryOp::And, ScalarType::Bool) => lanewise!(S, to = |a: u32, b: u32| a & b),
        (BinaryOp::Or, ScalarType::Bool) => lanewise!(S, to = |a: u32, b: u32| a | b),
        (BinaryOp::Xor, ScalarType::Bool) => lanewise!(S, to = |a: u32, b: u32| a ^ b),
        (BinaryOp::And, _) => lanewise!(S, to = |a: u64, b: u64| a & b),
        (BinaryOp::Or, _) => lanewise!(S, to = |a: u64, b: u64| a | b),
        (BinaryOp::Xor, _) => lanewise!(S, to = |a: u64, b: u64| a ^ b),
        (BinaryOp::Shl, _) => lanewise!(S, to = |a: u64, b: u64| if b < 64 { a << b } else { 0 }),
        (BinaryOp::Shr, _) => lanewise!(S, to = |a: i64, b: u64| a >> b.min(63)),
        // Views that strides cannot describe divide every position by an extent.
        (BinaryOp::FloorDiv, ScalarType::I64) => {
            singly(to, [a, b], move |a: i64, b| if b > 0 { a.div_euclid(b) } else { apply_binary(op, a, b) })
        }
        (BinaryOp::Mod, ScalarType::I64) => {
            singly(to, [a, b], move |a: i64, b| if b > 0 { a.rem_euclid(b) } else { apply_binary(op, a, b) })
        }
        (BinaryOp::FloorDiv | BinaryOp::Mod | BinaryOp::Pow | BinaryOp::Atan2, _) => {
            with_number!(ty, T => singly(to, [a, b], move |a: T, b| apply_binary(op, a, b)))
        }
    }
}

fn apply_binary<T: Lane>(op: BinaryOp, a: T, b: T) -> T {
    T::from_scalar(op.apply(a.scalar(), b.scalar()).expect(ILL_TYPED))
}

/// For an operation with no SIMD form: it computes no lane in vain.
fn singly<T: Lane>(
    to: Register,
    [a, b]: [Register; 2],
    apply: impl Fn(T, T) -> T + Send + Sync + 'static,
) -> Instruction {
    Box::new(move |frame| {
        let (a, b, points) = (frame.value(a), frame.value(b), frame.tile.points());
        // SAFETY: both operands have type `T`, and only points of the tile are asked for.
        let at = |point| unsafe { apply(a.lane(point), b.lane(point)) };
        if a.step | b.step == 0 {
            return frame.splat(to, at(0));
        }
        frame.fill(to, 1, |index| {
            std::array::from_fn(|lane| {
                Some(index * CHUNK + lane).filter(|point| *point < points).map_or(T::default(), at)
            })
        });
    })
}
