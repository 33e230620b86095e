//! The level that every machine has. Its vectors are arrays, except on x86-64, where SSE2 is always there: its
//! registers give the same results, and take far less time to compile.

use std::mem::transmute;

use super::{PairProducts, Simd, Vector};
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

/// The baseline has no such instruction. It does the same in steps, so that every machine tests the code around it.
impl PairProducts for Portable {
    #[inline(always)]
    fn add_products(left: Self::F32, right: Self::F32, sums: Self::F32) -> Self::F32 {
        let widened = |pairs: Self::F32, half: fn(u32) -> u32| {
            // SAFETY: a vector is its four lanes, and any bits are a float.
            unsafe { transmute::<[u32; 4], Self::F32>(transmute::<Self::F32, [u32; 4]>(pairs).map(half)) }
        };
        let halves: [fn(u32) -> u32; 2] = [|pair| pair << 16, |pair| pair & 0xffff_0000];
        halves.into_iter().fold(sums, |sums, half| widened(left, half).mul_add(widened(right, half), sums))
    }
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
