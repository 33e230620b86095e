//! Products of bf16s on the machine's own instructions, which multiply two neighbours along the depth at once.
//!
//! A pair of bf16s has the size of an f32. So the operands are viewed as matrices of f32 with half the depth, and go
//! through the usual blocking and packing, which only move bits. Only the microkernel's multiply-add differs.

use std::marker::PhantomData;

use super::gemm::Strip;
use super::gemv::Gemv;
use super::matrix::{Axes, Encoding, Matrix};
use super::microkernels::{Microkernels, MicrokernelsOf, multiply_strip};
use super::prefetch::Region;
use super::sliding::Sliding;
use super::windows::Windows;
use crate::DType;
use crate::cpu::copy::{Size, Strided};
use crate::cpu::simd::portable::Portable;
use crate::cpu::simd::{Kind, Level, PairProducts};

/// With fewer lines on either side or less depth, a product is bound by memory or by its overhead. This also keeps
/// pairs from the GEMV and the sliding microkernels.
const MIN_SIZE: usize = 16;

/// The microkernels for pairs, if this level has them.
pub fn microkernels(level: Level) -> Option<&'static dyn Microkernels<f32>> {
    match level.0 {
        Kind::Portable => Some(&InPairs::<Portable>(PhantomData)),
        #[cfg(target_arch = "x86_64")]
        Kind::Avx512 if crate::cpu::simd::x86::Avx512Bf16::is_available() => {
            Some(&InPairs::<crate::cpu::simd::x86::Avx512Bf16>(PhantomData))
        }
        _ => None,
    }
}

impl Matrix<'_> {
    /// The same matrix with a pair for each element, if it is of bf16 and that pays.
    pub fn in_pairs(self) -> Option<Self> {
        let Self { batch, lines, depth, .. } = self;
        let is_large = lines.len().min(depth.len()) >= MIN_SIZE;
        if self.dtype != DType::BF16 || !is_large || !depth.is_linear() || !depth.len().is_multiple_of(2) {
            return None;
        }
        let halved =
            |axes: Axes| (axes.is_linear() && axes.step() % 2 == 0).then(|| Axes::linear(axes.len(), axes.step() / 2));
        Some(match (depth.step(), halved(batch), halved(lines)) {
            (1, Some(batch), Some(lines)) => {
                let (depth, last) = (Axes::linear(depth.len() / 2, 1), self.last.wrapping_sub(DType::BF16.bytes()));
                Self { dtype: DType::F32, batch, lines, depth, last, ..self }
            }
            (step, ..) => {
                Self { depth: Axes::linear(depth.len() / 2, 2 * step), encoding: Encoding::Pairs(step), ..self }
            }
        })
    }
}

/// Copies a block of pairs whose second halves are `apart` from their first.
///
/// # Safety
/// Both blocks are in bounds.
pub unsafe fn interleave(from: Strided<u16>, apart: isize, to: Strided<u32>, size: Size) {
    let (from, to, [rows, columns]) =
        if from.steps[0] == 1 { (from.transposed(), to.transposed(), [size[1], size[0]]) } else { (from, to, size) };
    let copy = |from: Strided<u16>, to: Strided<u32>| {
        for row in 0..rows {
            for column in 0..columns {
                // SAFETY: as the caller promises.
                unsafe {
                    let half = |offset| u32::from(from.at(row, column).offset(offset).read_unaligned());
                    to.at(row, column).write_unaligned(half(0) | half(apart) << 16);
                }
            }
        }
    };
    // Constant steps let the compiler vectorise the usual case.
    match (from.steps, to.steps) {
        ([down, 1], [to_down, 1]) => copy(Strided { steps: [down, 1], ..from }, Strided { steps: [to_down, 1], ..to }),
        _ => copy(from, to),
    }
}

struct InPairs<S>(PhantomData<fn() -> S>);

impl<S: PairProducts> Microkernels<f32> for InPairs<S> {
    fn lanes(&self) -> usize {
        MicrokernelsOf::<S, S::F32>::NEW.lanes()
    }

    fn panel_width(&self) -> usize {
        MicrokernelsOf::<S, S::F32>::NEW.panel_width()
    }

    fn are_finite(&self, _: &[f32]) -> bool {
        unreachable!("attention does not work in pairs")
    }

    unsafe fn convert(&self, dtype: DType, from: Strided<u8>, to: Strided<f32>, size: Size) {
        // SAFETY: as the caller promises.
        unsafe { MicrokernelsOf::<S, S::F32>::NEW.convert(dtype, from, to, size) }
    }

    unsafe fn gather(&self, from: Windows<f32>, to: Strided<f32>) {
        // SAFETY: as the caller promises.
        unsafe { MicrokernelsOf::<S, S::F32>::NEW.gather(from, to) }
    }

    unsafe fn multiply(&self, strip: &Strip<f32>, vectors: usize, prefetches: &mut [Region; 2]) {
        // SAFETY: as the caller promises.
        unsafe { multiply_strip::<S, S::F32>(strip, vectors, prefetches, S::add_products) }
    }

    unsafe fn multiply_gemv(&self, _: DType, _: Gemv<f32>) {
        unreachable!("pairs have too many rows for a GEMV")
    }

    unsafe fn slide(&self, _: &Sliding<f32>) {
        unreachable!("pairs have too many rows to slide")
    }
}
