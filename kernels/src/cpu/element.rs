//! The Rust type of each dtype and of each computed type. Their conversions have no branches, so that they vectorise.

use crate::{DType, Scalar};

/// A type that blocks are copied from or to. The constants select its fast paths at compile time, so that the other
/// types' copies do not contain them.
pub trait Copied: Copy + 'static {
    const IS_F32: bool = false;
    const IS_F16: bool = false;
}

impl Copied for f32 {
    const IS_F32: bool = true;
}

impl Copied for F16 {
    const IS_F16: bool = true;
}

macro_rules! copied {
    ($($type:ty),*) => { $(impl Copied for $type {})* };
}

copied!(Bool, Flag, u8, i8, i16, i32, u32, i64, u64, BF16, f64);

/// A computed type, as one lane of a register.
pub trait Lane: Copied + Default + PartialOrd + Send + Sync {
    fn from_i64(x: i64) -> Self;
    fn from_f32(x: f32) -> Self;
    fn from_f64(x: f64) -> Self;
    /// Converts as [`Scalar::cast`] does.
    fn cast<T: Lane>(self) -> T;
    fn scalar(self) -> Scalar;

    #[inline(always)]
    fn from_scalar(x: Scalar) -> Self {
        match x {
            Scalar::Bool(x) => Flag::from(x).cast(),
            Scalar::I64(x) => x.cast(),
            Scalar::F32(x) => x.cast(),
            Scalar::F64(x) => x.cast(),
        }
    }
}

/// A bool, stored as 0 or 1. It is as wide as an f32, because it most often selects between f32s.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
#[repr(transparent)]
pub struct Flag(pub u32);

impl From<bool> for Flag {
    #[inline(always)]
    fn from(x: bool) -> Self {
        Self(x.into())
    }
}

impl Flag {
    #[inline(always)]
    pub fn is_set(self) -> bool {
        self.0 != 0
    }
}

/// Defines methods that are always inlined, and so take on the SIMD level of the loop that calls them.
macro_rules! inlined {
    ($($function:item)*) => { $(#[inline(always)] $function)* };
}
pub(super) use inlined;

impl Lane for Flag {
    inlined! {
        fn from_i64(x: i64) -> Self { (x != 0).into() }
        fn from_f32(x: f32) -> Self { (x != 0.0).into() }
        fn from_f64(x: f64) -> Self { (x != 0.0).into() }
        fn cast<T: Lane>(self) -> T { if self.is_set() { T::from_i64(1) } else { T::default() } }
        fn scalar(self) -> Scalar { Scalar::Bool(self.is_set()) }
    }
}

/// A computed type with arithmetic. Integers wrap.
pub trait Number: Lane + Element<Lane = Self> {
    const DTYPE: DType;
    /// The type that long reductions accumulate in.
    type Wide: Number;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn negated(self) -> Self;
    fn magnitude(self) -> Self;
    /// `self * factor + term`, rounded once.
    fn fused(self, factor: Self, term: Self) -> Self;

    /// The minimum, or NaN if either operand is NaN. If the two are equal, it returns `self`.
    fn nan_min(self, other: Self) -> Self;
    fn nan_max(self, other: Self) -> Self;

    inlined! {
        fn is_nan(self) -> bool { self.partial_cmp(&self).is_none() }
        fn is_finite(self) -> bool { !self.minus(self).is_nan() }
    }
}

macro_rules! numbers {
    ($($lane:ident: $name:ident, $from:ident, $wide:ident, $arithmetic:ident;)*) => {$(
        impl Lane for $lane {
            inlined! {
                fn from_i64(x: i64) -> Self { x as Self }
                fn from_f32(x: f32) -> Self { x as Self }
                fn from_f64(x: f64) -> Self { x as Self }
                fn cast<T: Lane>(self) -> T { T::$from(self) }
                fn scalar(self) -> Scalar { Scalar::$name(self) }
            }
        }

        impl Number for $lane {
            const DTYPE: DType = DType::$name;
            type Wide = $wide;
            $arithmetic!();
        }
    )*};
}

macro_rules! wrapping {
    () => {
        inlined! {
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            fn negated(self) -> Self { self.wrapping_neg() }
            fn magnitude(self) -> Self { self.wrapping_abs() }
            fn fused(self, factor: Self, term: Self) -> Self { self.times(factor).plus(term) }
            fn nan_min(self, other: Self) -> Self { self.min(other) }
            fn nan_max(self, other: Self) -> Self { self.max(other) }
        }
    };
}

/// Evaluates to `$result`, or to NaN if `$other` is NaN. Setting all the bits is cheaper than a select.
macro_rules! or_nan {
    ($result:expr, $other:expr) => {
        Self::from_bits($result.to_bits() | if $other.is_nan() { !0 } else { 0 })
    };
}

macro_rules! rounding {
    () => {
        inlined! {
            fn plus(self, other: Self) -> Self { self + other }
            fn minus(self, other: Self) -> Self { self - other }
            fn times(self, other: Self) -> Self { self * other }
            fn negated(self) -> Self { -self }
            fn magnitude(self) -> Self { self.abs() }
            fn fused(self, factor: Self, term: Self) -> Self { self.mul_add(factor, term) }
            fn nan_min(self, other: Self) -> Self { or_nan!(if other < self { other } else { self }, other) }
            fn nan_max(self, other: Self) -> Self { or_nan!(if other > self { other } else { self }, other) }
        }
    };
}

numbers! {
    i64: I64, from_i64, i64, wrapping;
    f32: F32, from_f32, f64, rounding;
    f64: F64, from_f64, f64, rounding;
}

/// A dtype, as it is stored in memory.
pub trait Element: Copied {
    type Lane: Lane;

    fn widen(self) -> Self::Lane;
    fn narrow(x: Self::Lane) -> Self;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Bool(u8);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct F16(u16);

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct BF16(u16);

macro_rules! primitive_elements {
    ($($element:ident as $lane:ident),*) => {$(
        impl Element for $element {
            type Lane = $lane;
            inlined! {
                fn widen(self) -> $lane { self as $lane }
                fn narrow(x: $lane) -> Self { x as Self }
            }
        }
    )*};
}

primitive_elements!(u8 as i64, i8 as i64, i16 as i64, i32 as i64, i64 as i64, f32 as f32, f64 as f64);

impl Element for Bool {
    type Lane = Flag;
    inlined! {
        fn widen(self) -> Flag { (self.0 != 0).into() }
        fn narrow(x: Flag) -> Self { Self(x.is_set().into()) }
    }
}

impl Element for BF16 {
    type Lane = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.0) << 16)
    }

    #[inline(always)]
    fn narrow(x: f32) -> Self {
        const QUIET: u32 = 1 << 22;
        let (nan, number) = ((x.to_bits() | QUIET) >> 16, shift_to_nearest_even(x.to_bits(), 16));
        Self(std::hint::select_unpredictable(x.is_nan(), nan, number) as u16)
    }
}

impl F16 {
    const SIGN: u32 = 0x8000;
    const INFINITY: u32 = 0x7c00;
    const MIN_NORMAL: u32 = 0x0400;
    /// An f32 has this many more fraction bits than an f16.
    const SHIFT: u32 = 13;
    /// The difference between the two exponents' biases, in an f32's exponent field.
    const REBIAS: u32 = (127 - 15) << 23;
    /// The ulp of this f32 equals the smallest subnormal f16, so adding it lines up the bits of a subnormal.
    const SUBNORMAL_BASE: f32 = 0.5;
}

impl Element for F16 {
    type Lane = f32;

    #[inline(always)]
    fn widen(self) -> f32 {
        let (sign, size) = (u32::from(self.0) & Self::SIGN, u32::from(self.0) & !Self::SIGN);
        let subnormal = f32::from_bits(Self::SUBNORMAL_BASE.to_bits() + size) - Self::SUBNORMAL_BASE;
        let normal = (size << Self::SHIFT) + if size < Self::INFINITY { Self::REBIAS } else { 2 * Self::REBIAS };
        f32::from_bits((sign << 16) | if size < Self::MIN_NORMAL { subnormal.to_bits() } else { normal })
    }

    #[inline(always)]
    fn narrow(x: f32) -> Self {
        let (sign, size) = ((x.to_bits() >> 16) & Self::SIGN, x.abs().to_bits());
        let subnormal = (x.abs() + Self::SUBNORMAL_BASE).to_bits().wrapping_sub(Self::SUBNORMAL_BASE.to_bits());
        let normal = shift_to_nearest_even(size.wrapping_sub(Self::REBIAS), Self::SHIFT).min(Self::INFINITY);
        let number = if size < (Self::MIN_NORMAL << Self::SHIFT) + Self::REBIAS { subnormal } else { normal };
        Self((sign | if x.is_nan() { Self::INFINITY | (Self::MIN_NORMAL >> 1) } else { number }) as u16)
    }
}

#[inline(always)]
fn shift_to_nearest_even(bits: u32, shift: u32) -> u32 {
    bits.wrapping_add((1 << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift
}

/// Evaluates `$body` with `$name` standing for the Rust type that `$value` selects.
macro_rules! with_type {
    ($value:expr, $name:ident => $body:expr; $($pattern:pat => $type:ty),*) => {
        match $value { $($pattern => { type $name = $type; $body })* }
    };
}

/// Evaluates `$body` with `$name` as the [`Element`] of a dtype.
macro_rules! with_element {
    ($dtype:expr, $name:ident => $body:expr) => {{
        use $crate::{DType, cpu::element};
        element::with_type!($dtype, $name => $body;
            DType::Bool => element::Bool, DType::U8 => u8, DType::I8 => i8, DType::I16 => i16, DType::I32 => i32,
            DType::I64 => i64, DType::F16 => element::F16, DType::BF16 => element::BF16, DType::F32 => f32,
            DType::F64 => f64)
    }};
}

/// As [`with_element`], for code that only wraps integers, and so is the same for an i8 as for a u8.
macro_rules! with_wrapping_element {
    ($dtype:expr, $name:ident => $body:expr) => {{
        use $crate::{DType, cpu::element};
        element::with_type!($dtype, $name => $body;
            DType::Bool => element::Bool, DType::U8 | DType::I8 => u8, DType::I16 => i16, DType::I32 => i32,
            DType::I64 => i64, DType::F16 => element::F16, DType::BF16 => element::BF16, DType::F32 => f32,
            DType::F64 => f64)
    }};
}

/// Evaluates `$body` with `$name` as the [`Lane`] of a computed type.
macro_rules! with_lane {
    ($ty:expr, $name:ident => $body:expr) => {{
        use $crate::{ScalarType, cpu::element};
        element::with_type!($ty, $name => $body;
            ScalarType::Bool => element::Flag, ScalarType::I64 => i64, ScalarType::F32 => f32, ScalarType::F64 => f64)
    }};
}

/// Evaluates `$body` with `$name` as the [`Number`] of a computed type that is not bool.
macro_rules! with_number {
    ($ty:expr, $name:ident => $body:expr) => {{
        use $crate::{ScalarType, cpu::element};
        element::with_type!($ty, $name => $body;
            ScalarType::Bool | ScalarType::I64 => i64, ScalarType::F32 => f32, ScalarType::F64 => f64)
    }};
}

pub(super) use {with_element, with_lane, with_number, with_type, with_wrapping_element};
