//! The level that every machine has.

use std::array;

use super::{Simd, Vector};
use crate::cpu::element::{Number, inlined};

pub struct Portable;

impl Simd for Portable {
    const FUSES: bool = false;
    type F32 = [f32; 4];
    type F64 = [f64; 2];
}

impl<T: Number, const LANES: usize> Vector for [T; LANES] {
    type Lane = T;
    const LANES: usize = LANES;
    const REGISTERS: usize = 16;

    inlined! {
        fn splat(x: T) -> Self { [x; LANES] }
        fn add(self, other: Self) -> Self { array::from_fn(|i| self[i].plus(other[i])) }
        fn sub(self, other: Self) -> Self { array::from_fn(|i| self[i].minus(other[i])) }
        fn mul(self, other: Self) -> Self { array::from_fn(|i| self[i].times(other[i])) }
        fn mul_add(self, factor: Self, term: Self) -> Self { array::from_fn(|i| self[i].times(factor[i]).plus(term[i])) }
        fn sum(self) -> T { self.into_iter().fold(T::default(), T::plus) }
    }
}
