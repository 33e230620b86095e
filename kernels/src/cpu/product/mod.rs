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
use super::simd::{Simd, with_simd};
use super::{Launch, Threads};
use crate::{Attention, Contraction, ScalarType};
use matrix::Factor;
use routines::Using;

pub fn contract(launch: &Launch, threads: &Threads, product: &Contraction) {
    if launch.points(0..launch.kernel().axes.len()) == 0 {
        return;
    }
    let factors = Factor::both(launch, product);
    with_simd!(launch.compiled.level, S => match product.ty {
        ScalarType::F32 => contraction::run(launch, threads, product, factors, &Using::<S, <S as Simd>::F32>::NEW),
        ScalarType::F64 => contraction::run(launch, threads, product, factors, &Using::<S, <S as Simd>::F64>::NEW),
        ScalarType::Bool | ScalarType::I64 => contraction::run(launch, threads, product, factors, &Using::<Portable, [i64; 2]>::NEW),
    });
}

pub fn attend(launch: &Launch, threads: &Threads, product: &Attention) {
    with_simd!(launch.compiled.level, S => if product.ty == ScalarType::F32 {
        attention::run(launch, threads, product, &Using::<S, <S as Simd>::F32>::NEW);
    } else {
        attention::run(launch, threads, product, &Using::<S, <S as Simd>::F64>::NEW);
    });
}
