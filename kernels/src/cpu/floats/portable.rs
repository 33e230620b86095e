//! [`Floats`] for plain arrays, which the portable level uses as its vectors.

use super::{Float, Floats, scaled_twice};
use crate::cpu::copy::array_of;
use crate::cpu::element::{Number, inlined};

macro_rules! arrays {
    ($([$lane:ident; $lanes:literal]),*) => {$(
        impl Floats for [$lane; $lanes] {
            inlined! {
                fn div(self, other: Self) -> Self { array_of(|i| self[i] / other[i]) }
                fn sqrt(self) -> Self { array_of(|i| self[i].sqrt()) }
                fn magnitude(self) -> Self { array_of(|i| self[i].abs()) }
                fn nan_min(self, other: Self) -> Self { array_of(|i| self[i].nan_min(other[i])) }
                fn nan_max(self, other: Self) -> Self { array_of(|i| self[i].nan_max(other[i])) }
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
