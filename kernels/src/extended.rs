//! An f64 with an exponent of its own, for running products.
//!
//! Back ends multiply factors in any order, so a partial product may leave the range of an f64 where the product in
//! order does not. This type cannot overflow or underflow. `cuda/extended.cuh` is the same in C++.

/// `mantissa * 2^exponent`
#[derive(Clone, Copy)]
pub struct Extended {
    pub mantissa: f64,
    pub exponent: i64,
}

impl From<f64> for Extended {
    #[inline]
    fn from(mantissa: f64) -> Self {
        Self { mantissa, exponent: 0 }
    }
}

impl Extended {
    /// Whether the f64 product of two mantissas is sure not to have overflowed or underflowed.
    #[inline(always)]
    pub fn stays_in_range(a: f64, b: f64) -> bool {
        let size = (a * b).abs();
        ((size >= f64::MIN_POSITIVE) & size.is_finite()) | (a == 0.0) | (b == 0.0)
    }

    #[inline]
    pub fn times(self, other: Self) -> Self {
        let [a, b] = if Self::stays_in_range(self.mantissa, other.mantissa) {
            [self, other]
        } else {
            [self.normalized(), other.normalized()]
        };
        Self { mantissa: a.mantissa * b.mantissa, exponent: a.exponent + b.exponent }
    }

    #[cold]
    fn normalized(self) -> Self {
        let (mantissa, exponent) = libm::frexp(self.mantissa);
        Self { mantissa, exponent: self.exponent + i64::from(exponent) }
    }

    #[inline]
    pub fn to_f64(self) -> f64 {
        /// Scaling by more than this power of two takes any f64 to zero or infinity.
        const MAX_SCALE: i64 = 4096;
        match self.exponent {
            0 => self.mantissa,
            exponent => libm::ldexp(self.mantissa, exponent.clamp(-MAX_SCALE, MAX_SCALE) as i32),
        }
    }
}
