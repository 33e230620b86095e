//! Fourier transforms, with a launch for each factor of the length. A stage's work grows with its factor, so the
//! library turns a length with a large prime factor into a convolution first.

use super::{config, counts_in_32_bits, entry, sizes, templates, write_sizes};
use crate::cuda::Bindings;
use crate::cuda::body::element_type;
use crate::cuda::code::{Code, emit};
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::{Fourier, Kernel, Scalar};

const ENTRY: &str = "fourier";
/// Small factors are taken together up to this, since each stage is a pass over memory.
const MAX_RADIX: u64 = 8;

pub struct FourierForm<'a> {
    pub kernel: &'a Kernel,
    pub fourier: Fourier,
}

/// The greatest factor of `length` that is at most [`MAX_RADIX`], or else its least prime.
fn radix(length: u64) -> u64 {
    let mut candidates = (2..=MAX_RADIX).rev().chain(MAX_RADIX + 1..=length.isqrt());
    candidates.find(|&factor| length.is_multiple_of(factor)).unwrap_or(length)
}

impl Generator for FourierForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        counts_in_32_bits(&self.kernel.axes, numbers)
    }

    fn templates(&self) -> String {
        templates(&[include_str!("fourier.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        let [from_real, to_real] = [Fourier::FromReal, Fourier::ToReal].map(|kind| kind == self.fourier);
        let is_inverse = to_real || self.fourier == Fourier::Inverse;
        emit!(code, "typedef {} Real;", element_type(self.kernel.outputs[0]));
        emit!(code, "static constexpr bool FROM_REAL = {from_real}, TO_REAL = {to_real}, IS_INVERSE = {is_inverse};");
        write_sizes(code, &["outer", "length", "inner"], &self.kernel.axes);
    }

    fn entries(&self) -> Vec<Entry> {
        vec![entry(ENTRY, "fourier_stage")]
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let Some([outer, length, inner]) = sizes(&self.kernel.axes, bindings.numbers) else { return Vec::new() };
        let next = |&Split { parts, span, stage }: &Split| {
            let span = span * parts;
            (span < length).then(|| Split { parts: radix(length / span), span, stage: stage + 1 })
        };
        let stages = std::iter::successors(Some(Split { parts: radix(length), span: 1, stage: 0 }), next);
        stages.map(|split| config(ENTRY, outer * length * inner, split)).collect()
    }
}
