//! The interface of each form's code generator, and the rules by which it picks a strategy from its sizes.

use super::code::Code;
use super::{Bindings, Route};
use crate::Scalar;

pub const WARP: u64 = 32;

/// No bound on a size.
pub const ANY: u64 = u64::MAX;

pub trait Generator {
    /// Whether every position and offset fits an `int` in a run with these numbers.
    fn fits_32_bits(&self, numbers: &[Scalar]) -> bool;

    /// The C++ that the entry points instantiate.
    fn templates(&self) -> String;

    /// The member functions that the templates expect of `struct Kernel`.
    fn write_members(&self, code: &mut Code);

    /// Every entry point that [`Self::launch_configs`] can ask for.
    fn entries(&self) -> Vec<Entry>;

    /// The most scratch memory that the parts of a split sum take.
    fn partial_bytes(&self) -> usize {
        0
    }

    fn launch_configs(&self, bindings: &Bindings<'_>) -> Vec<LaunchConfig>;

    /// For a product, the routes that its own entry points may take.
    fn routes(&self) -> Vec<Route> {
        Vec::new()
    }
}

pub struct Entry {
    pub name: &'static str,
    pub threads: u64,
    /// A C++ expression, in which `kernel` and the last parameter are in scope.
    pub call: String,
    pub last_parameter: &'static str,
    /// The dynamic shared memory of each block.
    pub shared_bytes: u64,
    /// Whether its threads should get all the registers that they need, even if fewer blocks then run at once.
    pub needs_registers: bool,
    /// Whether only a run with a misaligned buffer, or after a library's failure, can need it.
    pub is_fallback: bool,
}

impl Entry {
    pub fn new(name: &'static str, threads: u64, call: String) -> Self {
        let last_parameter = "Split split";
        Self { name, threads, call, last_parameter, shared_bytes: 0, needs_registers: false, is_fallback: false }
    }
}

/// The grid and the block size of a launch, before its arguments are bound.
#[derive(Clone, Copy)]
pub struct LaunchConfig {
    pub entry: &'static str,
    /// The blocks along x and y. A configuration with no blocks is not launched.
    pub blocks: [u64; 2],
    pub threads: u64,
    pub split: Split,
}

/// The numbers in the C++ `struct Split`, whose meaning depends on the template.
#[derive(Clone, Copy)]
pub struct Split {
    pub parts: u64,
    pub span: u64,
    pub stage: u64,
}

impl Split {
    pub const NONE: Self = Self { parts: 1, span: 0, stage: 0 };
}

impl LaunchConfig {
    pub fn whole(entry: &'static str, blocks: u64, threads: u64) -> Self {
        Self { entry, blocks: [blocks, 1], threads, split: Split::NONE }
    }
}

/// A table of strategies, each with the greatest sizes that it is for. The first one that fits is chosen, and the last
/// must fit any size.
pub struct Rules<S: 'static, const N: usize>(pub &'static [(S, [u64; N])]);

impl<S: Copy + PartialEq, const N: usize> Rules<S, N> {
    pub fn choose(&self, sizes: [u64; N]) -> S {
        let fits = |limits: &[u64; N]| sizes.iter().zip(limits).all(|(size, limit)| size <= limit);
        self.0.iter().find(|(_, limits)| fits(limits)).expect("the last rule has no limits").0
    }

    /// Every strategy that can be chosen, where `None` is a size known only at run time.
    pub fn reachable(&self, sizes: [Option<u64>; N]) -> Vec<S> {
        let mut strategies = Vec::new();
        // If a rule is ever chosen, it is chosen with each unknown size at its limit.
        for (_, limits) in self.0 {
            let strategy = self.choose(std::array::from_fn(|i| sizes[i].unwrap_or(limits[i])));
            if !strategies.contains(&strategy) {
                strategies.push(strategy);
            }
        }
        strategies
    }
}
