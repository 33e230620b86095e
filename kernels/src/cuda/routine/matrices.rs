//! Factorizations of small matrices, with a warp for each, and triangular solves, with a thread for each column.

use super::{config, counts_in_32_bits, entry, sizes, templates, write_sizes};
use crate::cuda::Bindings;
use crate::cuda::body::element_type;
use crate::cuda::code::{Code, emit};
use crate::cuda::indexing::constant;
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split, WARP};
use crate::{Dim, Factorize, Kernel, Scalar, Substitute};

const SUBSTITUTE: &str = "solve_triangular";

/// It is one that [`Factorize::runs_on_gpu`] accepts.
pub struct FactorizeForm<'a> {
    pub kernel: &'a Kernel,
    pub factorize: Factorize,
}

impl Generator for FactorizeForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        counts_in_32_bits(&[self.kernel.axes[0], Dim::Const(Factorize::MAX_GPU_WIDTH.pow(2))], numbers)
    }

    fn templates(&self) -> String {
        templates(&[include_str!("matrices.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        let size = constant(self.kernel.axes[3]).expect("the type rule asks for a constant width");
        emit!(code, "typedef {} Real;", element_type(self.kernel.outputs[0]));
        emit!(code, "static constexpr int SIZE = {};", size.max(1));
        write_sizes(code, &["batch"], &self.kernel.axes);
    }

    fn entries(&self) -> Vec<Entry> {
        let name = self.factorize.name();
        vec![Entry { needs_registers: true, ..entry(name, &format!("factor_{name}")) }]
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let config = |[batch, _]: [u64; 2]| config(self.factorize.name(), batch * WARP, Split::NONE);
        Vec::from_iter(sizes(&self.kernel.axes, bindings.numbers).map(config))
    }
}

pub struct SubstituteForm<'a> {
    pub kernel: &'a Kernel,
    pub substitute: Substitute,
}

impl Generator for SubstituteForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        let axes = &self.kernel.axes;
        counts_in_32_bits(axes, numbers) && counts_in_32_bits(&[axes[0], axes[1], axes[1]], numbers)
    }

    fn templates(&self) -> String {
        templates(&[include_str!("matrices.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        let Substitute { is_upper, is_unit } = self.substitute;
        emit!(code, "static constexpr bool IS_UPPER = {is_upper}, IS_UNIT = {is_unit};");
        write_sizes(code, &["batch", "size", "width"], &self.kernel.axes);
    }

    fn entries(&self) -> Vec<Entry> {
        vec![entry(SUBSTITUTE, "substitute")]
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        let config = |[batch, _, width]: [u64; 3]| config(SUBSTITUTE, batch * width, Split::NONE);
        Vec::from_iter(sizes(&self.kernel.axes, bindings.numbers).map(config))
    }
}
