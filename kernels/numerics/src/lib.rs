//! The CPU's factorizations, from `faer`, and its Fourier transforms, from `rustfft`.
//!
//! Those crates are generic, and slow to compile. Nothing public here is generic over them, so they are compiled once,
//! and not again with each change to the kernels. Every call runs on its caller's thread.

mod elimination;
mod fourier;
mod orthogonal;

pub use elimination::Eliminate;
pub use fourier::{Complex, ComplexToReal, Fft, Plan, RealToComplex};
pub use orthogonal::{eigh, qr, svd, svd_by_gram};
