//! [`Floats`] for NEON.

use std::arch::aarch64::*;

use super::{Float, Floats, floats, scaled_twice};

floats! {
    float32x4_t,
    fn div(a, b) = vdivq_f32(a, b);
    fn sqrt(a) = vsqrtq_f32(a);
    fn magnitude(a) = vabsq_f32(a);
    fn nan_min(a, b) = vminq_f32(a, b);
    fn nan_max(a, b) = vmaxq_f32(a, b);
    fn shifted_to_exponent(a) = vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(a)));
    fn is_below(a, b) -> bool = vminvq_u32(vcltq_f32(a, b)) != 0;
    fn scaled(a, power) =
        vbslq_f32(vcltq_f32(power, vdupq_n_f32(f32::MIN_POWER)), vdupq_n_f32(0.0), scaled_twice(a, power));
    fn rounded_to_bf16(a) = {
        let bits = vreinterpretq_u32_f32(a);
        let is_odd = vandq_u32(vshrq_n_u32::<16>(bits), vdupq_n_u32(1));
        let carried = vaddq_u32(vaddq_u32(bits, is_odd), vdupq_n_u32(0x7fff));
        vreinterpretq_f32_u32(vandq_u32(vornq_u32(carried, vceqq_f32(a, a)), vdupq_n_u32(!0xffff)))
    };
}

floats! {
    float64x2_t,
    fn div(a, b) = vdivq_f64(a, b);
    fn sqrt(a) = vsqrtq_f64(a);
    fn magnitude(a) = vabsq_f64(a);
    fn nan_min(a, b) = vminq_f64(a, b);
    fn nan_max(a, b) = vmaxq_f64(a, b);
    fn shifted_to_exponent(a) = vreinterpretq_f64_u64(vshlq_n_u64::<52>(vreinterpretq_u64_f64(a)));
    fn is_below(a, b) -> bool = vminvq_u32(vreinterpretq_u32_u64(vcltq_f64(a, b))) != 0;
    fn scaled(a, power) =
        vbslq_f64(vcltq_f64(power, vdupq_n_f64(f64::MIN_POWER)), vdupq_n_f64(0.0), scaled_twice(a, power));
}
