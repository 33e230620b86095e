//! Matrix products and attention. Both compute a block at a time, and hand it to the tile interpreter to finish.

mod attention;
mod batches;
mod blocks;
mod contraction;
mod cuts;
mod direct;
mod epilogue;
mod matrix;
mod micro;
mod offsets;
mod packing;
mod routines;
mod singly;
mod sliding;
mod softmax;
mod streams;
mod upcoming;
mod windows;

use super::simd::portable::Portable;
use super::simd::{Level, Simd, with_simd};
use super::{Launch, Threads};
use crate::{Attention, Contraction, ScalarType};
use routines::Using;
use softmax::Softmax;

/// # Safety
/// `product` is the form of the launch's kernel.
pub unsafe fn contract(launch: &Launch, threads: &Threads, product: &Contraction) {
    let level = launch.compiled.level;
    // SAFETY: as the caller promises, and each set of loops sums in the product's type.
    unsafe {
        match product.ty {
            ScalarType::F32 => contraction::run(launch, threads, product, f32_loops(level)),
            ScalarType::F64 => contraction::run(launch, threads, product, f64_loops(level)),
            ScalarType::Bool | ScalarType::I64 => {
                contraction::run(launch, threads, product, &Using::<Portable, [i64; 2]>::NEW)
            }
        }
    }
}

/// # Safety
/// `product` is the form of the launch's kernel.
pub unsafe fn attend(launch: &Launch, threads: &Threads, product: &Attention) {
    // SAFETY: as the caller promises, and each set of loops sums in the product's type.
    unsafe {
        if product.ty == ScalarType::F32 {
            attention::run(launch, threads, product, f32_loops(launch.compiled.level));
        } else {
            attention::run(launch, threads, product, f64_loops(launch.compiled.level));
        }
    }
}

fn f32_loops(level: Level) -> &'static dyn Softmax<f32> {
    with_simd!(level, S => &Using::<S, <S as Simd>::F32>::NEW)
}

fn f64_loops(level: Level) -> &'static dyn Softmax<f64> {
    with_simd!(level, S => &Using::<S, <S as Simd>::F64>::NEW)
}
