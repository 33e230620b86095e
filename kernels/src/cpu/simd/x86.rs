//! The levels for AVX2 with FMA and for AVX-512, and the SSE2 vectors of the portable level.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::{PairProducts, SQUARE, Simd, Vector, vector};
use crate::cpu::copy::{Chunk, Strided};
use crate::cpu::element::{BF16, F16};

macro_rules! level {
    ($level:ident, $f32:ty, $f64:ty, [$($feature:tt),*]) => {
        pub struct $level;

        impl $level {
            pub fn is_available() -> bool {
                $(is_x86_feature_detected!($feature))&&*
            }
        }

        impl Simd for $level {
            const HAS_FMA: bool = true;
            type F32 = $f32;
            type F64 = $f64;

            #[inline(always)]
            fn enable<R>(work: impl FnOnce() -> R) -> R {
                // `#[inline]` places it in the caller's codegen unit, so that the levels' loops compile in parallel.
                #[inline]
                $(#[target_feature(enable = $feature)])*
                fn enabled<R>(work: impl FnOnce() -> R) -> R {
                    work()
                }
                // SAFETY: the level is named only once its features were detected.
                unsafe { enabled(work) }
            }

            fn caller<A, F: Fn(&mut A)>() -> unsafe fn(*const (), &mut A) {
                $(#[target_feature(enable = $feature)])*
                unsafe fn call<A, F: Fn(&mut A)>(closure: *const (), argument: &mut A) {
                    // SAFETY: whoever calls this promises that the address is that of an `F`.
                    unsafe { (*closure.cast::<F>())(argument) }
                }
                call::<A, F>
            }

            #[inline(always)]
            fn widen_f16(chunk: Chunk<F16>) -> Chunk<f32> {
                // SAFETY: both levels include F16C, and a vector is its lanes in order.
                unsafe {
                    let [low, high] = transmute::<Chunk<F16>, [__m128i; 2]>(chunk);
                    transmute([_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)])
                }
            }

            #[inline(always)]
            fn narrow_to_f16(chunk: Chunk<f32>) -> Chunk<F16> {
                const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
                // SAFETY: both levels include F16C, and a vector is its lanes in order.
                unsafe {
                    let [low, high] = transmute::<Chunk<f32>, [__m256; 2]>(chunk);
                    transmute([_mm256_cvtps_ph::<NEAREST>(low), _mm256_cvtps_ph::<NEAREST>(high)])
                }
            }

            #[inline(always)]
            unsafe fn transpose(from: Strided<f32>, to: Strided<f32>) {
                // SAFETY: both levels include AVX, and the caller vouches for the squares.
                unsafe { transpose(from, to) }
            }
        }
    };
}

level!(Avx2, __m256, __m256d, ["avx2", "fma", "f16c"]);
level!(Avx512, __m512, __m512d, ["avx512f", "avx512bw", "avx512dq", "avx512vl"]);
level!(Avx512Bf16, __m512, __m512d, ["avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512bf16"]);

impl PairProducts for Avx512Bf16 {
    #[inline(always)]
    fn add_products(left: __m512, right: __m512, sums: __m512) -> __m512 {
        // SAFETY: the level is named only once its features were detected, and the vectors have one size.
        unsafe { _mm512_dpbf16_ps(sums, transmute::<__m512, __m512bh>(left), transmute::<__m512, __m512bh>(right)) }
    }
}

/// Transposes an 8 by 8 square. Each 128-bit half of the registers transposes one 4 by 4 quadrant.
#[inline(always)]
unsafe fn transpose(from: Strided<f32>, to: Strided<f32>) {
    for top in [0, SQUARE / 2] {
        // SAFETY: every access is inside the squares.
        unsafe {
            let a = _mm256_loadu2_m128(from.at(top, 4), from.at(top, 0));
            let b = _mm256_loadu2_m128(from.at(top, 5), from.at(top, 1));
            let c = _mm256_loadu2_m128(from.at(top, 6), from.at(top, 2));
            let d = _mm256_loadu2_m128(from.at(top, 7), from.at(top, 3));
            let (ab_low, cd_low) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
            let (ab_high, cd_high) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
            _mm256_shuffle_ps::<0x44>(ab_low, cd_low).store(to.at(top, 0));
            _mm256_shuffle_ps::<0xee>(ab_low, cd_low).store(to.at(top + 1, 0));
            _mm256_shuffle_ps::<0x44>(ab_high, cd_high).store(to.at(top + 2, 0));
            _mm256_shuffle_ps::<0xee>(ab_high, cd_high).store(to.at(top + 3, 0));
        }
    }
}

vector! {
    __m128: [f32; 4] * 16,
    fn splat(x: f32) -> Self = _mm_set1_ps(x);
    fn add(self, other: Self) -> Self = _mm_add_ps(self, other);
    fn sub(self, other: Self) -> Self = _mm_sub_ps(self, other);
    fn mul(self, other: Self) -> Self = _mm_mul_ps(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = _mm_add_ps(_mm_mul_ps(self, factor), term);
    fn sum(self) -> f32 = transmute::<Self, [f32; 4]>(self).sum();
    load load_alternate(from: f32) -> Self = _mm_shuffle_ps::<0xd8>(Self::load(from), Self::load(from.add(3)));
    load load_bf16(from: BF16) -> Self = _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_loadu_si64(from.cast())));
}

vector! {
    __m128d: [f64; 2] * 16,
    fn splat(x: f64) -> Self = _mm_set1_pd(x);
    fn add(self, other: Self) -> Self = _mm_add_pd(self, other);
    fn sub(self, other: Self) -> Self = _mm_sub_pd(self, other);
    fn mul(self, other: Self) -> Self = _mm_mul_pd(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = _mm_add_pd(_mm_mul_pd(self, factor), term);
    fn sum(self) -> f64 = transmute::<Self, [f64; 2]>(self).sum();
}

vector! {
    __m256: [f32; 8] * 16,
    fn splat(x: f32) -> Self = _mm256_set1_ps(x);
    fn add(self, other: Self) -> Self = _mm256_add_ps(self, other);
    fn sub(self, other: Self) -> Self = _mm256_sub_ps(self, other);
    fn mul(self, other: Self) -> Self = _mm256_mul_ps(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = _mm256_fmadd_ps(self, factor, term);
    fn sum(self) -> f32 = {
        let four = _mm_add_ps(_mm256_castps256_ps128(self), _mm256_extractf128_ps::<1>(self));
        let two = _mm_add_ps(four, _mm_movehl_ps(four, four));
        _mm_cvtss_f32(_mm_add_ss(two, _mm_movehdup_ps(two)))
    };
    load load_alternate(from: f32) -> Self = {
        let halves_interleaved = _mm256_shuffle_ps::<0xd8>(Self::load(from), Self::load(from.add(7)));
        _mm256_castpd_ps(_mm256_permute4x64_pd::<0xd8>(_mm256_castps_pd(halves_interleaved)))
    };
    load load_f16(from: F16) -> Self = _mm256_cvtph_ps(_mm_loadu_si128(from.cast()));
    load load_bf16(from: BF16) -> Self =
        _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))));
    load load_i8(from: i8) -> Self = _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadu_si64(from.cast())));
    load load_nibbles(from: u8) -> [Self; 2] = {
        let (bytes, eight) = (_mm256_cvtepu8_epi32(_mm_loadu_si64(from)), _mm256_set1_epi32(8));
        let low = _mm256_sub_epi32(_mm256_and_si256(bytes, _mm256_set1_epi32(15)), eight);
        [_mm256_cvtepi32_ps(low), _mm256_cvtepi32_ps(_mm256_sub_epi32(_mm256_srli_epi32::<4>(bytes), eight))]
    };
}

vector! {
    __m256d: [f64; 4] * 16,
    fn splat(x: f64) -> Self = _mm256_set1_pd(x);
    fn add(self, other: Self) -> Self = _mm256_add_pd(self, other);
    fn sub(self, other: Self) -> Self = _mm256_sub_pd(self, other);
    fn mul(self, other: Self) -> Self = _mm256_mul_pd(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = _mm256_fmadd_pd(self, factor, term);
    fn sum(self) -> f64 = {
        let two = _mm_add_pd(_mm256_castpd256_pd128(self), _mm256_extractf128_pd::<1>(self));
        _mm_cvtsd_f64(_mm_add_sd(two, _mm_unpackhi_pd(two, two)))
    };
}

vector! {
    __m512: [f32; 16] * 32,
    fn splat(x: f32) -> Self = _mm512_set1_ps(x);
    fn add(self, other: Self) -> Self = _mm512_add_ps(self, other);
    fn sub(self, other: Self) -> Self = _mm512_sub_ps(self, other);
    fn mul(self, other: Self) -> Self = _mm512_mul_ps(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = _mm512_fmadd_ps(self, factor, term);
    fn sum(self) -> f32 = _mm512_reduce_add_ps(self);
    load load_alternate(from: f32) -> Self = {
        let picks = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 17, 19, 21, 23, 25, 27, 29, 31);
        _mm512_permutex2var_ps(Self::load(from), picks, Self::load(from.add(15)))
    };
    load load_f16(from: F16) -> Self = _mm512_cvtph_ps(_mm256_loadu_si256(from.cast()));
    load load_bf16(from: BF16) -> Self =
        _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))));
    load load_i8(from: i8) -> Self = _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128(from.cast())));
    load load_nibbles(from: u8) -> [Self; 2] = {
        // A permutation reads only the low four bits of each index.
        let table = _mm512_setr_ps(-8., -7., -6., -5., -4., -3., -2., -1., 0., 1., 2., 3., 4., 5., 6., 7.);
        let bytes = _mm512_cvtepu8_epi32(_mm_loadu_si128(from.cast()));
        [_mm512_permutexvar_ps(bytes, table), _mm512_permutexvar_ps(_mm512_srli_epi32::<4>(bytes), table)]
    };
}

vector! {
    __m512d: [f64; 8] * 32,
    fn splat(x: f64) -> Self = _mm512_set1_pd(x);
    fn add(self, other: Self) -> Self = _mm512_add_pd(self, other);
    fn sub(self, other: Self) -> Self = _mm512_sub_pd(self, other);
    fn mul(self, other: Self) -> Self = _mm512_mul_pd(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = _mm512_fmadd_pd(self, factor, term);
    fn sum(self) -> f64 = _mm512_reduce_add_pd(self);
}

// For products of integers that fit in 32 bits, since a multiplication reads only those of each lane.
vector! {
    __m256i: [i64; 4] * 16,
    fn splat(x: i64) -> Self = _mm256_set1_epi64x(x);
    fn add(self, other: Self) -> Self = _mm256_add_epi64(self, other);
    fn sub(self, other: Self) -> Self = _mm256_sub_epi64(self, other);
    fn mul(self, other: Self) -> Self = _mm256_mul_epi32(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = _mm256_add_epi64(_mm256_mul_epi32(self, factor), term);
    fn sum(self) -> i64 = transmute::<Self, [i64; 4]>(self).into_iter().fold(0, i64::wrapping_add);
}
