//! Matrix products and attention. Both compute a block at a time, and hand it to the tile interpreter to finish.

mod attention;
mod batched_gemm;
mod blocking;
mod blocks;
mod contraction;
mod direct;
mod epilogue;
mod gemm;
mod gemv;
mod matrix;
mod microkernels;
mod offsets;
mod packing;
mod pairs;
mod prefetch;
mod quantized;
mod sliding;
mod small_gemm;
mod small_gemv;
mod softmax;
mod windows;

use super::simd::portable::Portable;
use super::simd::{Level, Simd, with_simd};
use super::{LaunchContext, Threads};
use crate::{Attention, Contraction, DType, ScalarType};
use matrix::Factor;
use microkernels::{Microkernels, MicrokernelsOf};
use softmax::SoftmaxKernel;

/// # Safety
/// `product` is the form of the launch's kernel.
pub unsafe fn contract(launch: &LaunchContext, threads: &Threads, product: &Contraction) {
    let level = launch.compiled.level;
    // SAFETY: as the caller promises, and each set of loops sums in the product's type.
    unsafe {
        match product.ty {
            ScalarType::F32 if let Some((microkernels, factors)) = in_pairs(launch, product) => {
                contraction::run_blocks(launch, threads, product, factors, microkernels)
            }
            ScalarType::F32 => contraction::run(launch, threads, product, f32_microkernels(level)),
            ScalarType::F64 => contraction::run(launch, threads, product, f64_microkernels(level)),
            ScalarType::Bool | ScalarType::I64 => {
                contraction::run(launch, threads, product, integer_microkernels(launch, product))
            }
        }
    }
}

/// The microkernels and the factors for a product of bf16s in [`pairs`], if it can be done so.
///
/// # Safety
/// `product` is the form of the launch's kernel.
unsafe fn in_pairs<'a>(
    launch: &'a LaunchContext,
    product: &'a Contraction,
) -> Option<(&'static dyn Microkernels<f32>, [Factor<'a>; 2])> {
    let is_bf16 = launch.kernel().inputs[product.lhs.input] == DType::BF16;
    let microkernels = is_bf16.then(|| pairs::microkernels(launch.compiled.level))??;
    // SAFETY: as the caller promises.
    let [left, right] =
        unsafe { Factor::both(launch, product) }.map(|it| Some(Factor { matrix: it.matrix.in_pairs()?, ..it }));
    Some((microkernels, [left?, right?]))
}

/// # Safety
/// `product` is the form of the launch's kernel.
pub unsafe fn attend(launch: &LaunchContext, threads: &Threads, product: &Attention) {
    // SAFETY: as the caller promises, and each set of loops sums in the product's type.
    unsafe {
        if product.ty == ScalarType::F32 {
            attention::run(launch, threads, product, f32_microkernels(launch.compiled.level));
        } else {
            attention::run(launch, threads, product, f64_microkernels(launch.compiled.level));
        }
    }
}

fn f32_microkernels(level: Level) -> &'static dyn SoftmaxKernel<f32> {
    with_simd!(level, S => &MicrokernelsOf::<S, <S as Simd>::F32>::NEW)
}

fn f64_microkernels(level: Level) -> &'static dyn SoftmaxKernel<f64> {
    with_simd!(level, S => &MicrokernelsOf::<S, <S as Simd>::F64>::NEW)
}

/// No level multiplies whole i64s quickly, but AVX2 does multiply narrower integers into them.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn integer_microkernels(launch: &LaunchContext, product: &Contraction) -> &'static dyn Microkernels<i64> {
    #[cfg(target_arch = "x86_64")]
    {
        use super::simd::{Kind, x86::Avx2};
        let is_narrow =
            |input: usize| launch.kernel().inputs[input].is_integer() && launch.kernel().inputs[input].is_narrow();
        let has_avx2 = launch.compiled.level.0 != Kind::Portable && Avx2::is_available();
        if has_avx2 && is_narrow(product.lhs.input) && is_narrow(product.rhs.input) {
            return &MicrokernelsOf::<Avx2, std::arch::x86_64::__m256i>::NEW;
        }
    }
    &MicrokernelsOf::<Portable, [i64; 2]>::NEW
}
