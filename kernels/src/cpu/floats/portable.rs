//! Arrays as registers.

use std::array;

use super::{Float, Floats, scaled_twice};
use crate::cpu::element::{Number, inlined};

macro_rules! arrays {
    ($([$lane:ident; $lanes:literal]),*) => {$(
        impl Floats for [$lane; $lanes] {
            inlined! {
                fn over(self, other: Self) -> Self { array::from_fn(|i| self[i] / other[i]) }
                fn root(self) -> Self { self.map($lane::sqrt) }
                fn magnitude(self) -> Self { self.map($lane::abs) }
                fn least(self, other: Self) -> Self { array::from_fn(|i| self[i].least(other[i])) }
                fn greatest(self, other: Self) -> Self { array::from_fn(|i| self[i].greatest(other[i])) }
                fn is_below(self, other: Self) -> bool { (0..$lanes).all(|i| self[i] < other[i]) }

                fn shifted_to_exponent(self) -> Self {
                    self.map(|field| $lane::from_bits(field.to_bits() << ($lane::MANTISSA_DIGITS - 1)))
                }

                fn scaled(self, power: Self) -> Self {
                    let scaled = scaled_twice(self, power);
                    array::from_fn(|i| if power[i] < $lane::MIN_POWER { 0.0 } else { scaled[i] })
                }
            }
        }
    )*};
}

arrays!([f32; 4], [f64; 2]);
