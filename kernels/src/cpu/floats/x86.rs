//! AVX2 and AVX-512. Their `min` and `max` give the second operand if either is NaN. A lane of all ones is a NaN.

use std::arch::x86_64::*;

use super::{Float, Floats, floats, scaled_twice};

floats! {
    __m256,
    fn over(a, b) = _mm256_div_ps(a, b);
    fn root(a) = _mm256_sqrt_ps(a);
    fn magnitude(a) = _mm256_andnot_ps(_mm256_set1_ps(-0.0), a);
    fn least(a, b) = _mm256_or_ps(_mm256_min_ps(b, a), _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b));
    fn greatest(a, b) = _mm256_or_ps(_mm256_max_ps(b, a), _mm256_cmp_ps::<_CMP_UNORD_Q>(b, b));
    fn shifted_to_exponent(a) = _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(a)));
    fn is_below(a, b) -> bool = _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_NLT_UQ>(a, b)) == 0;
    fn scaled(a, power) =
        _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(power, _mm256_set1_ps(f32::MIN_POWER)), scaled_twice(a, power));
    stream _mm256_stream_ps;
}

floats! {
    __m256d,
    fn over(a, b) = _mm256_div_pd(a, b);
    fn root(a) = _mm256_sqrt_pd(a);
    fn magnitude(a) = _mm256_andnot_pd(_mm256_set1_pd(-0.0), a);
    fn least(a, b) = _mm256_or_pd(_mm256_min_pd(b, a), _mm256_cmp_pd::<_CMP_UNORD_Q>(b, b));
    fn greatest(a, b) = _mm256_or_pd(_mm256_max_pd(b, a), _mm256_cmp_pd::<_CMP_UNORD_Q>(b, b));
    fn shifted_to_exponent(a) = _mm256_castsi256_pd(_mm256_slli_epi64::<52>(_mm256_castpd_si256(a)));
    fn is_below(a, b) -> bool = _mm256_movemask_pd(_mm256_cmp_pd::<_CMP_NLT_UQ>(a, b)) == 0;
    fn scaled(a, power) =
        _mm256_andnot_pd(_mm256_cmp_pd::<_CMP_LT_OQ>(power, _mm256_set1_pd(f64::MIN_POWER)), scaled_twice(a, power));
    stream _mm256_stream_pd;
}

floats! {
    __m512,
    fn over(a, b) = _mm512_div_ps(a, b);
    fn root(a) = _mm512_sqrt_ps(a);
    fn magnitude(a) = _mm512_abs_ps(a);
    fn least(a, b) = _mm512_mask_min_ps(b, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn greatest(a, b) = _mm512_mask_max_ps(b, _mm512_cmp_ps_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn shifted_to_exponent(a) = _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(a)));
    fn is_below(a, b) -> bool = _mm512_cmp_ps_mask::<_CMP_NLT_UQ>(a, b) == 0;
    fn scaled(a, power) =
        _mm512_maskz_scalef_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(power, _mm512_set1_ps(f32::MIN_POWER)), a, power);
    stream _mm512_stream_ps;
}

floats! {
    __m512d,
    fn over(a, b) = _mm512_div_pd(a, b);
    fn root(a) = _mm512_sqrt_pd(a);
    fn magnitude(a) = _mm512_abs_pd(a);
    fn least(a, b) = _mm512_mask_min_pd(b, _mm512_cmp_pd_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn greatest(a, b) = _mm512_mask_max_pd(b, _mm512_cmp_pd_mask::<_CMP_ORD_Q>(b, b), b, a);
    fn shifted_to_exponent(a) = _mm512_castsi512_pd(_mm512_slli_epi64::<52>(_mm512_castpd_si512(a)));
    fn is_below(a, b) -> bool = _mm512_cmp_pd_mask::<_CMP_NLT_UQ>(a, b) == 0;
    fn scaled(a, power) =
        _mm512_maskz_scalef_pd(_mm512_cmp_pd_mask::<_CMP_NLT_UQ>(power, _mm512_set1_pd(f64::MIN_POWER)), a, power);
    stream _mm512_stream_pd;
}
