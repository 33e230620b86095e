//! Rounding in a chosen direction, and the 16-bit float formats.

use crate::execute::registers::Word;
use crate::ptx::{Class, Type};
use std::hint::select_unpredictable;
use std::ops::{Add, Div, Mul, Neg, Sub};

#[derive(Clone, Copy, PartialEq)]
pub enum Rounding {
    Nearest,
    Zero,
    Down,
    Up,
}

impl Rounding {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "rn" => Self::Nearest,
            "rz" => Self::Zero,
            "rm" => Self::Down,
            "rp" => Self::Up,
            _ => return None,
        })
    }

    #[inline]
    pub fn whole(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }

    /// Rounds the exact sum of `value` and its tiny `error`.
    #[inline]
    pub fn apply<F: Float>(self, (value, error): (f64, f64)) -> F {
        let nearest = F::nearest(value);
        let excess = (nearest.into() - value) - error;
        let (down, up) = match self {
            Self::Zero => (value > 0.0, value < 0.0),
            _ => (self == Self::Down, self == Self::Up),
        };
        match () {
            () if down && excess > 0.0 => -(-nearest).next_up(),
            () if up && excess < 0.0 => nearest.next_up(),
            () => nearest,
        }
    }
}

pub trait Float:
    Word
    + Into<f64>
    + PartialOrd
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const TYPE: Type;
    const MIN_NORMAL: f64;
    fn nearest(value: f64) -> Self;
    fn next_up(self) -> Self;
    fn mul_add(self, factor: Self, term: Self) -> Self;
}

macro_rules! floats {
    ($($float:ident: $ty:expr),*) => {$(
        impl Float for $float {
            const TYPE: Type = $ty;
            const MIN_NORMAL: f64 = $float::MIN_POSITIVE as f64;
            fn nearest(value: f64) -> Self {
                value as Self
            }
            fn next_up(self) -> Self {
                self.next_up()
            }
            fn mul_add(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }
        }
    )*};
}
floats!(f32: Type::F32, f64: Type::F64);

/// A sum and its rounding error.
#[inline]
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    let from_b = sum - a;
    (sum, (a - (sum - from_b)) + (b - from_b))
}

/// `a * b + c` and its rounding error, by Boldo and Muller's method.
#[inline]
pub fn exact_fma(a: f64, b: f64, c: f64) -> (f64, f64) {
    let (result, product) = (a.mul_add(b, c), a * b);
    let (low, lowest) = two_sum(c, a.mul_add(b, -product));
    let (high, middle) = two_sum(product, low);
    (result, ((high - result) + middle) + lowest)
}

/// `a * b + c` with its last bit set if it is inexact, so that narrowing it rounds only once.
pub fn fma_to_odd(a: f64, b: f64, c: f64) -> f64 {
    match exact_fma(a, b, c) {
        (sum, error) if sum.to_bits() & 1 == 0 && error > 0.0 => sum.next_up(),
        (sum, error) if sum.to_bits() & 1 == 0 && error < 0.0 => sum.next_down(),
        (sum, _) => sum,
    }
}

/// The difference between the exponent biases of f32 and f16, placed as in an f32.
const F16_REBIAS: u32 = (127 - 15) << 23;
const F16_MIN_NORMAL: f32 = 1.0 / 16384.0;

/// f16 or bf16.
#[derive(Clone, Copy)]
pub struct Half {
    fraction_bits: i64,
    bias: i64,
}

impl Half {
    pub const F16: Self = Self { fraction_bits: 10, bias: 15 };
    pub const BF16: Self = Self { fraction_bits: 7, bias: 127 };

    pub fn of(ty: Type) -> Self {
        if ty.class == Class::Brain { Self::BF16 } else { Self::F16 }
    }

    fn infinity(self) -> i64 {
        (2 * self.bias + 1) << self.fraction_bits
    }

    fn is_brain(self) -> bool {
        self.bias == 127
    }

    pub fn min_normal(self) -> f64 {
        power_of_two(1 - self.bias)
    }

    /// The value of the low 16 bits. This and `nearest` only select, so that loops over them vectorise.
    #[inline(always)]
    pub fn widen(self, bits: u32) -> f32 {
        if self.is_brain() {
            return f32::from_bits(bits << 16);
        }
        let magnitude = bits & 0x7fff;
        let rebiased = (magnitude << 13) + F16_REBIAS;
        let subnormal = (magnitude as i32 as f32 * (F16_MIN_NORMAL / 1024.0)).to_bits();
        let finite = select_unpredictable(magnitude < 0x400, subnormal, rebiased);
        f32::from_bits(select_unpredictable(magnitude < 0x7c00, finite, rebiased + F16_REBIAS) | (bits & 0x8000) << 16)
    }

    /// A quicker `narrow` for the common case.
    #[inline(always)]
    pub fn nearest(self, value: f32) -> u32 {
        let to_even = |bits: u32, dropped: u32| (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
        let magnitude = value.abs();
        let rounded = if self.is_brain() {
            to_even(magnitude.to_bits(), 16)
        } else {
            // The last bit of 0.5 is worth one subnormal f16, so the addition does the rounding.
            let subnormal = (magnitude + 0.5).to_bits() - 0.5_f32.to_bits();
            let normal = to_even(magnitude.to_bits().saturating_sub(F16_REBIAS), 13).min(0x7c00);
            select_unpredictable(magnitude < F16_MIN_NORMAL, subnormal, normal)
        };
        select_unpredictable(value.is_nan(), 0x7fff, rounded | value.to_bits() >> 16 & 0x8000)
    }

    pub fn narrow(self, value: f64, rounding: Rounding) -> u32 {
        if value.is_nan() {
            return 0x7fff;
        }
        let exponent = ((value.abs().to_bits() >> 52) as i64 - 1023).clamp(1 - self.bias, self.bias);
        let significand = rounding.whole(value * power_of_two(self.fraction_bits - exponent)).abs() as i32;
        let magnitude = ((exponent + self.bias - 1) << self.fraction_bits) + i64::from(significand);
        // Rounding toward zero stops at the largest finite value.
        let stays_finite = value.is_finite() && rounding.whole(0.75_f64.copysign(value)) == 0.0;
        magnitude.min(self.infinity() - i64::from(stays_finite)) as u32 | u32::from(value.is_sign_negative()) << 15
    }
}

#[inline]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
