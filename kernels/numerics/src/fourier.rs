//! Plans for Fourier transforms of any length.

use std::cell::RefCell;
use std::sync::Arc;

use realfft::RealFftPlanner;
pub use realfft::{ComplexToReal, RealToComplex};
pub use rustfft::Fft;
pub use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftNum, FftPlanner};

/// A planner keeps every plan that it makes, so it is replaced after this many lengths.
const MAX_LENGTHS: usize = 16;

pub trait Plan: FftNum + Default {
    fn complex(length: usize, is_inverse: bool) -> Arc<dyn Fft<Self>>;
    fn from_real(length: usize) -> Arc<dyn RealToComplex<Self>>;
    fn to_real(length: usize) -> Arc<dyn ComplexToReal<Self>>;
}

struct Planners<T: FftNum> {
    complex: FftPlanner<T>,
    real: RealFftPlanner<T>,
    lengths: Vec<usize>,
}

impl<T: FftNum> Planners<T> {
    fn new() -> Self {
        Self { complex: FftPlanner::new(), real: RealFftPlanner::new(), lengths: Vec::new() }
    }

    fn with_room_for(&mut self, length: usize) -> &mut Self {
        if !self.lengths.contains(&length) {
            if self.lengths.len() == MAX_LENGTHS {
                *self = Self::new();
            }
            self.lengths.push(length);
        }
        self
    }
}

macro_rules! plan {
    ($($float:ty: $planners:ident),*) => {$(
        thread_local!(static $planners: RefCell<Planners<$float>> = RefCell::new(Planners::new()));

        impl Plan for $float {
            fn complex(length: usize, is_inverse: bool) -> Arc<dyn Fft<Self>> {
                let direction = if is_inverse { FftDirection::Inverse } else { FftDirection::Forward };
                $planners.with_borrow_mut(|it| it.with_room_for(length).complex.plan_fft(length, direction))
            }

            fn from_real(length: usize) -> Arc<dyn RealToComplex<Self>> {
                $planners.with_borrow_mut(|it| it.with_room_for(length).real.plan_fft_forward(length))
            }

            fn to_real(length: usize) -> Arc<dyn ComplexToReal<Self>> {
                $planners.with_borrow_mut(|it| it.with_room_for(length).real.plan_fft_inverse(length))
            }
        }
    )*};
}

plan!(f32: SINGLE, f64: DOUBLE);
