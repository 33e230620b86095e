//! NEON, which every 64-bit Arm machine has.

use std::arch::aarch64::*;

use super::{Simd, Vector, vector};
use crate::cpu::element::BF16;

pub struct Neon;

impl Simd for Neon {
    const HAS_FMA: bool = true;
    type F32 = float32x4_t;
    type F64 = float64x2_t;
}

vector! {
    float32x4_t: [f32; 4] * 32,
    fn splat(x: f32) -> Self = vdupq_n_f32(x);
    fn add(self, other: Self) -> Self = vaddq_f32(self, other);
    fn sub(self, other: Self) -> Self = vsubq_f32(self, other);
    fn mul(self, other: Self) -> Self = vmulq_f32(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = vfmaq_f32(term, self, factor);
    fn sum(self) -> f32 = vaddvq_f32(self);
    load load_bf16(from: BF16) -> Self = vreinterpretq_f32_u32(vshll_n_u16::<16>(from.cast::<uint16x4_t>().read_unaligned()));
}

vector! {
    float64x2_t: [f64; 2] * 32,
    fn splat(x: f64) -> Self = vdupq_n_f64(x);
    fn add(self, other: Self) -> Self = vaddq_f64(self, other);
    fn sub(self, other: Self) -> Self = vsubq_f64(self, other);
    fn mul(self, other: Self) -> Self = vmulq_f64(self, other);
    fn mul_add(self, factor: Self, term: Self) -> Self = vfmaq_f64(term, self, factor);
    fn sum(self) -> f64 = vaddvq_f64(self);
}
