//! The microkernels of one SIMD level and one type, behind a trait. The code that calls them is then compiled once for
//! each type, and not for each level.

use std::marker::PhantomData;

use super::gemm::{self, Strip};
use super::gemv::{self, Gemv};
use super::prefetch::Region;
use super::sliding::{self, Sliding};
use super::windows::Windows;
use crate::DType;
use crate::cpu::copy::{Size, Strided, copy_block};
use crate::cpu::element::{BF16, Element, F16, Lane, Number, with_element};
use crate::cpu::simd::portable::Portable;
use crate::cpu::simd::{Simd, Vector};

pub trait Microkernels<T: Number>: Sync {
    fn lanes(&self) -> usize;

    /// The columns of the widest panel.
    fn panel_width(&self) -> usize;

    fn are_finite(&self, values: &[T]) -> bool;

    /// Copies a block of `dtype`, converting it to `T`.
    ///
    /// # Safety
    /// Both blocks are in bounds.
    unsafe fn convert(&self, dtype: DType, from: Strided<u8>, to: Strided<T>, size: Size);

    /// # Safety
    /// As for [`Windows::copy`].
    unsafe fn gather(&self, from: Windows<T>, to: Strided<T>);

    /// # Safety
    /// The strip is in bounds, with a panel of `vectors` vectors.
    unsafe fn multiply(&self, strip: &Strip<T>, vectors: usize, prefetches: &mut [Region; 2]);

    /// # Safety
    /// The blocks are in bounds. The right one is contiguous along one side, and its dtype is one that [`gemv_reads`].
    unsafe fn multiply_gemv(&self, dtype: DType, gemv: Gemv<T>);

    /// # Safety
    /// As for [`sliding::multiply`].
    unsafe fn slide(&self, sliding: &Sliding<T>);
}

/// Whether [`Microkernels::multiply_gemv`] reads this dtype.
pub fn gemv_reads<T: Number>(dtype: DType) -> bool {
    dtype == T::DTYPE || (T::DTYPE == DType::F32 && dtype.is_half())
}

pub struct MicrokernelsOf<S, V>(PhantomData<fn() -> (S, V)>);

impl<S, V> MicrokernelsOf<S, V> {
    pub const NEW: Self = Self(PhantomData);
}

/// Evaluates `$body` with the constant `$name` equal to `$value`, which must be one of those listed.
macro_rules! with_constant {
    ($name:ident = $value:expr; $($listed:literal)* => $body:expr) => {
        match $value {
            $($listed => {
                const $name: usize = $listed;
                $body
            })*
            _ => unreachable!("no microkernel has this size"),
        }
    };
}
pub(super) use with_constant;

/// Calls a function whose last type parameter is the element type of `$dtype`, which [`gemv_reads`] must accept.
macro_rules! with_gemv_element {
    ($dtype:expr, $lane:ty, $function:ident::<$($before:ty),*>($($argument:expr),*)) => {
        match $dtype {
            DType::F16 if const { matches!(<$lane>::DTYPE, DType::F32) } => {
                $function::<$($before,)* F16>($($argument),*)
            }
            DType::BF16 if const { matches!(<$lane>::DTYPE, DType::F32) } => {
                $function::<$($before,)* BF16>($($argument),*)
            }
            _ => $function::<$($before,)* $lane>($($argument),*),
        }
    };
}

impl<S: Simd, V: Vector> Microkernels<V::Lane> for MicrokernelsOf<S, V> {
    fn lanes(&self) -> usize {
        V::LANES
    }

    fn panel_width(&self) -> usize {
        V::REGISTERS / 8 * V::LANES
    }

    fn are_finite(&self, values: &[V::Lane]) -> bool {
        S::enable(
            #[inline(always)]
            || values.iter().fold(true, |all, x| all & x.is_finite()),
        )
    }

    unsafe fn convert(&self, dtype: DType, from: Strided<u8>, to: Strided<V::Lane>, size: Size) {
        // SAFETY: as the caller promises.
        unsafe {
            if gemv_reads::<V::Lane>(dtype) {
                with_gemv_element!(dtype, V::Lane, convert::<S, V::Lane>(from, to, size));
            } else {
                with_element!(dtype, E => convert::<Portable, V::Lane, E>(from, to, size));
            }
        }
    }

    unsafe fn gather(&self, from: Windows<V::Lane>, to: Strided<V::Lane>) {
        with_constant!(STEP = from.step; 1 2 => {
            // SAFETY: as the caller promises.
            S::enable(#[inline(always)] || unsafe { from.copy::<V, STEP>(to) });
        });
    }

    unsafe fn multiply(&self, strip: &Strip<V::Lane>, vectors: usize, prefetches: &mut [Region; 2]) {
        // SAFETY: as the caller promises.
        unsafe { multiply_strip::<S, V>(strip, vectors, prefetches, V::mul_add) }
    }

    unsafe fn multiply_gemv(&self, dtype: DType, gemv: Gemv<V::Lane>) {
        // SAFETY: as the caller promises.
        unsafe { with_gemv_element!(dtype, V::Lane, multiply_gemv::<S, V>(gemv)) }
    }

    unsafe fn slide(&self, sliding: &Sliding<V::Lane>) {
        with_constant!(ROWS = sliding.rows; 1 2 3 4 => with_constant!(STEP = sliding.right.step; 1 2 => {
            // SAFETY: as the caller promises.
            S::enable(#[inline(always)] || unsafe { sliding::multiply::<V, ROWS, STEP>(sliding) });
        }));
    }
}

/// # Safety
/// As for [`Microkernels::multiply`].
#[inline(always)]
pub unsafe fn multiply_strip<S: Simd, V: Vector>(
    strip: &Strip<V::Lane>,
    vectors: usize,
    prefetches: &mut [Region; 2],
    mul_add: impl Fn(V, V, V) -> V,
) {
    macro_rules! with_sizes {
            ($vectors:tt, $($rows:literal)*) => {
                with_constant!(ROWS = strip.rows.len(); $($rows)* => with_sizes!($vectors))
            };
            ([$($listed:literal)*]) => {
                with_constant!(VECTORS = vectors; $($listed)* => {
                    // SAFETY: as the caller promises.
                    S::enable(#[inline(always)] || unsafe { gemm::multiply::<V, ROWS, VECTORS>(strip, prefetches, mul_add) })
                })
            };
        }
    if vectors == 1 {
        with_sizes!([1], 1 2 3 4 5 6 7 8);
    } else if const { V::REGISTERS == 32 } {
        with_sizes!([2 3 4], 1 2 3 4 5 6);
    } else {
        with_sizes!([2], 1 2 3 4 5 6);
    }
}

unsafe fn convert<S: Simd, T: Number, E: Element>(from: Strided<u8>, to: Strided<T>, size: Size) {
    // SAFETY: as the caller promises.
    S::enable(
        #[inline(always)]
        || unsafe {
            copy_block::<S, E, T>(
                from.cast(),
                to,
                size,
                #[inline(always)]
                |x| x.widen().cast(),
            )
        },
    );
}

unsafe fn multiply_gemv<S: Simd, V: Vector, E: Element>(gemv: Gemv<V::Lane>) {
    with_constant!(ROWS = gemv.rows; 1 2 3 4 => if gemv.right.steps[1] == 1 {
        // SAFETY: as the caller promises.
        S::enable(#[inline(always)] || unsafe { gemv::dots::<V, E, ROWS>(gemv) });
    } else {
        // SAFETY: as the caller promises.
        S::enable(#[inline(always)] || unsafe { gemv::axpys::<V, E, ROWS>(gemv) });
    });
}
