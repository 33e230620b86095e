//! The level that every machine has. Its vectors are arrays, except on x86-64, where SSE2 is always there: its
//! registers give the same results, and take far less time to compile.

use super::{Simd, Vector};
use crate::cpu::copy::array_of;
use crate::cpu::element::{Number, inlined};

pub struct Portable;

impl Simd for Portable {
    const HAS_FMA: bool = false;
    #[cfg(target_arch = "x86_64")]
    type F32 = std::arch::x86_64::__m128;
    #[cfg(target_arch = "x86_64")]
    type F64 = std::arch::x86_64::__m128d;
    #[cfg(not(target_arch = "x86_64"))]
    type F32 = [f32; 4];
    #[cfg(not(target_arch = "x86_64"))]
    type F64 = [f64; 2];
}

impl<T: Number, const LANES: usize> Vector for [T; LANES] {
    type Lane = T;
    const LANES: usize = LANES;
    const REGISTERS: usize = 16;

    inlined! {
        fn splat(x: T) -> Self { [x; LANES] }
        fn add(self, other: Self) -> Self { array_of(|i| self[i].plus(other[i])) }
        fn sub(self, other: Self) -> Self { array_of(|i| self[i].minus(other[i])) }
        fn mul(self, other: Self) -> Self { array_of(|i| self[i].times(other[i])) }
        fn mul_add(self, factor: Self, term: Self) -> Self { array_of(|i| self[i].times(factor[i]).plus(term[i])) }
        fn sum(self) -> T { self.into_iter().fold(T::default(), T::plus) }
    }
}
