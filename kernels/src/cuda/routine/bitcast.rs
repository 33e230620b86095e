//! The same bytes as another dtype.

use super::{config, counts_in_32_bits, entry, sizes, templates, write_sizes};
use crate::cuda::Bindings;
use crate::cuda::body::element_type;
use crate::cuda::code::{Code, emit};
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::{DType, Dim, Kernel, Scalar};

const ENTRY: &str = "bitcast";

pub struct BitcastForm<'a> {
    pub kernel: &'a Kernel,
}

impl BitcastForm<'_> {
    /// The narrower of the two dtypes, to which both buffers are aligned, and how many of those there are.
    fn words(&self) -> (DType, [Dim; 1]) {
        let Kernel { inputs, outputs, axes, .. } = self.kernel;
        if inputs[0].bytes() <= outputs[0].bytes() { (inputs[0], [axes[0]]) } else { (outputs[0], [axes[1]]) }
    }
}

impl Generator for BitcastForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        counts_in_32_bits(&self.words().1, numbers)
    }

    fn templates(&self) -> String {
        templates(&[include_str!("bitcast.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        emit!(code, "typedef {} Word;", element_type(self.words().0));
        write_sizes(code, &["count"], &self.words().1);
    }

    fn entries(&self) -> Vec<Entry> {
        vec![entry(ENTRY, "copy_bits")]
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        Vec::from_iter(sizes(&self.words().1, bindings.numbers).map(|[count]| config(ENTRY, count, Split::NONE)))
    }
}
