//! [`Floats`] for SSE2, AVX2 and AVX-512.
//!
//! Their `min` and `max` instructions return the second operand if either is NaN, so a NaN in the first needs handling.
//! A lane with all its bits set is a NaN, so a comparison's mask can be ORed into a result to make it NaN.

use std::arch::x86_64::*;

use super::{Float, Floats, floats, scaled_twice};

/// The bits of an f32 that a bf16 keeps. Read as a float, this mask is a NaN.
const BF16_BITS: i32 = !0xffff;
/// Adding this, plus the lowest kept bit, carries into the kept bits exactly when round-to-nearest-even rounds up.
const BELOW_HALF_BF16_ULP: i32 = 0x7fff;

floats! {
    __m128,
    fn div(a, b) = _mm_div_ps(a, b);
    fn sqrt(a) = _mm_sqrt_ps(a);
    fn magnitude(a) = _mm_andnot_ps(_mm_set1_ps(-0.0), a);
    fn nan_min(a, b) = _mm_or_ps(_mm_min_ps(b, a), _mm_cmpunord_ps(b, b));
    fn nan_max(a, b) = _mm_or_ps(_mm_max_ps(b, a), _mm_cmpunord_ps(b, b));
    fn shifted_to_exponent(a) = _mm_castsi128_ps(_mm_slli_epi32::<23>(_mm_castps_si128(a)));
    fn is_below(a, b) -> bool = _mm_movemask_ps(_mm_cmpnlt_ps(a, b)) == 0;
    fn scaled(a, power) = _mm_andnot_ps(_mm_cmplt_ps(power, _mm_set1_ps(f32::MIN_POWER)), scaled_twice(a, power));
}

floats! {
    __m128d,
    fn div(a, b) = _mm_div_pd(a, b);
    fn sqrt(a) = _mm_sqrt_pd(a);
    fn magnitude(a) = _mm_andnot_pd(_mm_set1_pd(-0.0), a);
    fn nan_min(a, b) = _mm_or_pd(_mm_min_pd(b, a), _mm_cmpunord_pd(b, b));
    fn nan_max(a, b) = _mm_or_pd(_mm_max_pd(b, a), _mm_cmpunord_pd(b, b));
    fn shifted_to_exponent(a) = _mm_castsi128_pd(_mm_slli_epi64::<52>(_mm_castpd_si128(a)));
    fn is_below(a, b) -> bool = _mm_movemask_pd(_mm_cmpnlt_pd(a, b)) == 0;
    fn scaled(a, power) = _mm_andnot_pd(_mm_cmplt_pd(power, _mm_set1_pd(f64::MIN_POWER)), scaled_twice(a, power));
}

floats! {
    __m256,
    fn div(a, b) = _mm256_div_ps(a, b);
    fn sqrt(a) = _mm256_sqrt_ps(a);
    fn magnitude(a) = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
    fn nan_min(a, b) = _mm256_or_ps(_mm256_min_ps(b, a), _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b));
    fn nan_max(a, b) = _mm256_or_ps(_mm256_max_ps(b, a), _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b));
    fn shifted_to_exponent(a) = _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
    fn is_below(a, b) -> bool = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NLT_UQ>(a, b)) == 0;
    fn scaled(a, power) =
        _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(power, _mm256_set1_ps(f32::MIN_POWER)), scaled_twice(a, power));
    fn rounded_to_f16(a) = _mm256_cvtph_ps(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));
    fn rounded_to_bf16(a) = {
        let bits = _mm256_castps_si256(a);
        let is_odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        let carried = _mm256_add_epi32(_mm256_add_epi32(bits, is_odd), _mm256_set1_epi32(BELOW_HALF_BF16_ULP));
        let or_nan = _mm256_or_ps(_mm256_castsi256_ps(carried), _mm256_cmp_ps::<_CMP_UNORD_Q>(a, a));
        _mm256_and_ps(or_nan, _mm256_castsi256_ps(_mm256_set1_epi32(BF16_BITS)))
    };
    stream _mm256_stream_ps;
}

floats! {
    __m256d,
    fn div(a, b) = _mm256_div_pd(a, b);
    fn sqrt(a) = _mm256_sqrt_pd(a);
    fn magnitude(a) = _mm256_andnot_pd(_mm256_set1_pd(-0.0), a);
    fn nan_min(a, b) = _mm256_or_pd(_mm256_min_pd(b, a), _mm256_cmp_pd::<_CMP_UNORD_Q>(b, b));
    fn nan_max(a, b) = _mm256_or_pd(_mm256_max_pd(b, a), _mm256_cmp_pd::<_CMP_UNORD_Q>(b, b));
    fn shifted_to_exponent(a) = _mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(a)));
    fn is_below(a, b) -> bool = _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_NLT_UQ>(a, b)) == 0;
    fn scaled(a, power) =
        _mm256_andnot_pd(_mm256_cmp_pd::<_CMP_LT_OQ>(power, _mm256_set1_pd(f64::MIN_POWER)), scaled_twice(a, power));
    stream _mm256_stream_pd;
}

floats! {
    __m512,
    fn div(a, b) = _mm512_div_ps(a, b);
    fn sqrt(a) = _mm512_sqrt_ps(a);
    fn magnitude(a) = _mm512_abs_ps(a);
    fn nan_min(a, b) = _mm512_mask_min_ps(b, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn nan_max(a, b) = _mm512_mask_max_ps(b, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn shifted_to_exponent(a) = _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
    fn is_below(a, b) -> bool = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(a, b) == 0;
    fn scaled(a, power) =
        _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(power, _mm512_set1_ps(f32::MIN_POWER)), a, power);
    fn rounded_to_f16(a) = _mm512_cvtph_ps(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));
    fn rounded_to_bf16(a) = {
        let (bits, is_number) = (_mm512_castps_si512(a), _mm512_cmp_ps_mask::<_CMP_ORD_Q>(a, a));
        let is_odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
        let carried = _mm512_add_epi32(_mm512_add_epi32(bits, is_odd), _mm512_set1_epi32(BELOW_HALF_BF16_ULP));
        let kept = _mm512_set1_epi32(BF16_BITS);
        _mm512_castsi512_ps(_mm512_mask_and_epi32(kept, is_number, carried, kept))
    };
    stream _mm512_stream_ps;
}

floats! {
    __m512d,
    fn div(a, b) = _mm512_div_pd(a, b);
    fn sqrt(a) = _mm512_sqrt_pd(a);
    fn magnitude(a) = _mm512_abs_pd(a);
    fn nan_min(a, b) = _mm512_mask_min_pd(b, _mm512_cmp_pd_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn nan_max(a, b) = _mm512_mask_max_pd(b, _mm512_cmp_pd_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn shifted_to_exponent(a) = _mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(a)));
    fn is_below(a, b) -> bool = _mm512_cmp_pd_mask::<_CMP_NLT_UQ>(a, b) == 0;
    fn scaled(a, power) =
        _mm512_maskz_scalef_pd(_mm512_cmp_pd_mask::<_CMP_NLT_UQ>(power, _mm512_set1_pd(f64::MIN_POWER)), a, power);
    stream _mm512_stream_pd;
}
