//! Arithmetic on machine registers of floats, for the loops that keep their values in registers between operations.

#[cfg(target_arch = "aarch64")]
mod neon;
#[cfg(not(target_arch = "x86_64"))]
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;

use super::element::{BF16, Element, F16, Lane, Number};
use super::math::double::series;
use super::simd::Vector;

/// The constants that [`exp`] needs for a float type.
pub trait Float: Number {
    /// Adding this rounds a small number to an integer, and leaves that integer in the low bits of the sum.
    const ROUNDER: Self;
    const BIAS: Self;
    /// Scaling a number below 2 by any lower power of two gives zero.
    const MIN_POWER: Self;
    /// The exponential of this number overflows to infinity.
    const OVERFLOWS: Self;
    /// The exponential of any number of smaller magnitude is a normal float.
    const MODERATE: Self;
    const LOG2_E: Self;
    /// ln 2 as a sum of two parts (Cody-Waite reduction). The first has few bits, so its product with an exponent is
    /// exact.
    const LN_2: [Self; 2];
    /// The coefficients of `(e^r - 1 - r) / r²` for `|r| <= ln 2 / 2`, lowest power first.
    const EXP_TAIL: &[Self];
}

impl Float for f32 {
    const ROUNDER: Self = (3 << 22) as Self;
    const BIAS: Self = 127.0;
    const MIN_POWER: Self = -150.0;
    const OVERFLOWS: Self = 89.0;
    const MODERATE: Self = 86.0;
    const LOG2_E: Self = std::f32::consts::LOG2_E;
    const LN_2: [Self; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    const EXP_TAIL: &[Self] = &[0.5, 0.166_665_43, 0.041_666_28, 0.008_366_583, 0.001_394_644_5];
}

impl Float for f64 {
    const ROUNDER: Self = (3_u64 << 51) as Self;
    const BIAS: Self = 1023.0;
    const MIN_POWER: Self = -1075.0;
    const OVERFLOWS: Self = 710.0;
    const MODERATE: Self = 700.0;
    const LOG2_E: Self = std::f64::consts::LOG2_E;
    const LN_2: [Self; 2] = {
        let high = Self::from_bits(std::f64::consts::LN_2.to_bits() >> 21 << 21);
        [high, (std::f64::consts::LN_2 - high) + 2.319_046_813_846_299_6e-17]
    };
    const EXP_TAIL: &[Self] = &series::<12>(1.0, 2, 1, true);
}

/// A vector of floats. An operation that [`Number`] also has gives the same result in each lane.
pub trait Floats: Vector<Lane: Float> {
    fn div(self, other: Self) -> Self;
    fn sqrt(self) -> Self;
    fn magnitude(self) -> Self;
    fn nan_min(self, other: Self) -> Self;
    fn nan_max(self, other: Self) -> Self;
    /// The power of two whose exponent field is the low bits of `self`.
    fn shifted_to_exponent(self) -> Self;
    /// Whether every lane is less than the other's.
    fn is_below(self, other: Self) -> bool;
    /// Computes `self * 2^power` for an integer power. If the power is below [`Float::MIN_POWER`], the result is zero
    /// whatever `self` is.
    fn scaled(self, power: Self) -> Self;

    /// Rounds each lane to the nearest f16. It is called only on vectors of f32.
    #[inline(always)]
    fn rounded_to_f16(self) -> Self {
        rounded_by_lanes::<Self, F16>(self)
    }

    /// Rounds each lane to the nearest bf16. It is called only on vectors of f32.
    #[inline(always)]
    fn rounded_to_bf16(self) -> Self {
        rounded_by_lanes::<Self, BF16>(self)
    }

    /// A streaming (non-temporal) store, which bypasses the caches if the machine can. The thread must call
    /// [`finish_streaming`] afterwards.
    ///
    /// # Safety
    /// `LANES` elements can be written, and are aligned as a whole.
    #[inline(always)]
    unsafe fn stream(self, to: *mut Self::Lane) {
        // SAFETY: as the caller promises.
        unsafe { self.store(to) }
    }
}

/// Rounds one lane at a time, for the levels that have no instruction for the conversion.
#[inline(never)]
fn rounded_by_lanes<V: Floats, E: Element<Lane = f32>>(mut vector: V) -> V {
    // SAFETY: a vector is its lanes in order.
    let lanes = unsafe { std::slice::from_raw_parts_mut((&raw mut vector).cast::<V::Lane>(), V::LANES) };
    lanes.iter_mut().for_each(|lane| *lane = E::narrow(lane.cast()).widen().cast());
    vector
}

/// A store fence, which orders this thread's streaming stores before its later stores.
pub fn finish_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 machine has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Implements [`Floats`] from one expression of intrinsics for each method.
macro_rules! floats {
    ($vector:ty,
     $(fn $method:ident($($parameter:ident),*) $(-> $result:ty)? = $body:expr;)*
     $(stream $stream:ident;)?) => {
        impl Floats for $vector {
            $(floats!(@method $method($($parameter),*) [$($result,)? Self] $body);)*
            $(#[inline(always)]
            unsafe fn stream(self, to: *mut Self::Lane) {
                // SAFETY: the machine has the level, and the caller vouches for the elements.
                unsafe { $stream(to, self) }
            })?
        }
    };
    (@method $method:ident($this:ident $(, $other:ident)?) [$result:ty $(, $_default:ty)?] $body:expr) => {
        #[inline(always)]
        fn $method(self $(, $other: Self)?) -> $result {
            let $this = self;
            // SAFETY: a vector is reached only through its level, which the machine has.
            unsafe { $body }
        }
    };
}
#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
use floats;

/// Computes `x * 2^power` with two multiplications, since a single factor cannot reach the subnormals or infinity.
#[inline(always)]
fn scaled_twice<V: Floats>(x: V, power: V) -> V {
    let biased = V::splat(V::Lane::ROUNDER.plus(V::Lane::BIAS));
    let half = power.mul_add(constant(0.5), biased);
    x.mul(half.shifted_to_exponent()).mul(power.sub(half.sub(biased)).add(biased).shifted_to_exponent())
}

#[inline(always)]
pub fn constant<V: Floats>(value: f64) -> V {
    V::splat(value.cast())
}

/// Replaces each vector by `new(index, vector)`. It is unrolled by hand, because a loop that the compiler left rolled
/// would force the vectors into memory.
#[inline(always)]
pub fn unrolled<V: Copy, const N: usize>(vectors: &mut [V; N], new: impl Fn(usize, V) -> V) {
    macro_rules! at {
        ($($i:literal)*) => {
            $(if const { $i < N } { vectors[const { $i % N }] = new($i, vectors[const { $i % N }]); })*
        };
    }
    at!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);
}

/// The exponential, accurate to about an ulp. If every input is below [`Float::MODERATE`] in magnitude, it takes a
/// shorter path that gives the same bits.
#[inline(always)]
pub fn exp<V: Floats, const N: usize>(mut rest: [V; N]) -> [V; N] {
    macro_rules! stage {
        ($vectors:ident = |$index:pat_param, $x:pat_param| $value:expr) => {
            unrolled(
                &mut $vectors,
                #[inline(always)]
                |$index, $x| $value,
            )
        };
    }
    let (biased, terms) = (V::splat(V::Lane::ROUNDER.plus(V::Lane::BIAS)), V::Lane::EXP_TAIL);
    let mut squares = rest[0].mul(rest[0]);
    for x in &rest[1..] {
        squares = x.mul_add(*x, squares);
    }
    let is_moderate = squares.is_below(V::splat(V::Lane::MODERATE.times(V::Lane::MODERATE)));
    if !is_moderate {
        stage!(rest = |_, x| x.nan_min(V::splat(V::Lane::OVERFLOWS)));
    }
    let mut rounded = rest;
    stage!(rounded = |_, x| x.mul_add(V::splat(V::Lane::LOG2_E), biased));
    for part in V::Lane::LN_2 {
        stage!(rest = |index, x| rounded[index].sub(biased).mul_add(V::splat(part.negated()), x));
    }
    let mut sum = [V::splat(terms[terms.len() - 1]); N];
    for term in terms[..terms.len() - 1].iter().rev() {
        stage!(sum = |index, x| x.mul_add(rest[index], V::splat(*term)));
    }
    stage!(sum = |index, x| x.mul_add(rest[index], constant(1.0)).mul_add(rest[index], constant(1.0)));
    if is_moderate {
        stage!(sum = |index, x| x.mul(rounded[index].shifted_to_exponent()));
    } else {
        stage!(sum = |index, x| x.scaled(rounded[index].sub(biased)));
    }
    sum
}
