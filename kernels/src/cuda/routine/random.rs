//! Random bits: a thread for each counter, which gives four words.

use super::{config, counts_in_32_bits, entry, sizes, templates, write_sizes};
use crate::cuda::Bindings;
use crate::cuda::code::Code;
use crate::cuda::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::{Kernel, Scalar};

const ENTRY: &str = "random_bits";
const WORDS: u64 = 4;

pub struct RandomForm<'a> {
    pub kernel: &'a Kernel,
}

impl Generator for RandomForm<'_> {
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool {
        counts_in_32_bits(&self.kernel.axes, numbers)
    }

    fn templates(&self) -> String {
        templates(&[include_str!("random.cuh")])
    }

    fn write_members(&self, code: &mut Code) {
        write_sizes(code, &["count"], &self.kernel.axes);
        code.getter("u64 seed()", "n0");
        code.getter("u64 call()", "n1");
    }

    fn entries(&self) -> Vec<Entry> {
        vec![entry(ENTRY, "philox_words")]
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig> {
        Vec::from_iter(
            sizes(&self.kernel.axes, bindings.numbers).map(|[count]| config(ENTRY, count.div_ceil(WORDS), Split::NONE)),
        )
    }
}
