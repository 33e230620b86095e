//! Arrays as registers.

use super::{Float, Floats, scaled_twice};
use crate::cpu::copy::array_of;
use crate::cpu::element::{Number, inlined};

macro_rules! arrays {
    ($([$lane:ident; $lanes:literal]),*) => {$(
        impl Floats for [$lane; $lanes] {
            inlined! {
                fn over(self, other: Self) -> Self { array_of(|i| self[i] / other[i]) }
                fn root(self) -> Self { array_of(|i| self[i].sqrt()) }
                fn magnitude(self) -> Self { array_of(|i| self[i].abs()) }
                fn least(self, other: Self) -> Self { array_of(|i| self[i].least(other[i])) }
                fn greatest(self, other: Self) -> Self { array_of(|i| self[i].greatest(other[i])) }
                fn is_below(self, other: Self) -> bool { (0..$lanes).all(|i| self[i] < other[i]) }

                fn shifted_to_exponent(self) -> Self {
                    array_of(|i| $lane::from_bits(self[i].to_bits() << ($lane::MANTISSA_DIGITS - 1)))
                }

                fn scaled(self, power: Self) -> Self {
                    let scaled = scaled_twice(self, power);
                    array_of(|i| if power[i] < $lane::MIN_POWER { 0.0 } else { scaled[i] })
                }
            }
        }
    )*};
}

arrays!([f32; 4], [f64; 2]);
