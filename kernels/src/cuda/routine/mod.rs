//! Generates the routines, which are not fused. Their `struct Kernel` holds only sizes and settings, and the templates
//! do the rest.

mod bitcast;
mod fourier;
mod matrices;
mod scan;
mod scatter;
mod sort;
mod true_positions;

use super::body::element_type;
use super::code::{Code, emit};
use super::indexing::{divisor, fit_32_bits};
use super::strategy::{Entry, Generator, LaunchConfig, Split};
use crate::{DType, Dim, Kernel, Routine, Scalar, Scan, Scatter, Sort};

const THREADS: u64 = 256;
/// The most totals that parts leave in scratch memory. Each takes 8 bytes.
const MAX_PARTIALS: u64 = 1 << 18;
const PARTIAL_BYTES: usize = 8 * MAX_PARTIALS as usize;

pub fn generator(kernel: &Kernel, routine: Routine) -> Box<dyn Generator + '_> {
    match routine {
        Routine::TruePositions(_) => Box::new(true_positions::TruePositionsForm { kernel }),
        Routine::Scan(Scan(op)) => Box::new(scan::ScanForm { kernel, op }),
        Routine::Sort(Sort { descending }) => Box::new(sort::SortForm { kernel, rows: kernel.axes[0], descending }),
        Routine::Scatter(Scatter { adds }) => Box::new(scatter::ScatterForm::new(kernel, adds)),
        Routine::Bitcast(_) => Box::new(bitcast::BitcastForm { kernel }),
        Routine::Factorize(factorize) => Box::new(matrices::FactorizeForm { kernel, factorize }),
        Routine::Substitute(substitute) => Box::new(matrices::SubstituteForm { kernel, substitute }),
        Routine::Fourier(fourier) => Box::new(fourier::FourierForm { kernel, fourier }),
    }
}

/// The templates' shared constants, and then `files`.
fn templates(files: &[&str]) -> String {
    format!("constexpr int THREADS = {THREADS};\n\n{}\n{}", include_str!("shared.cuh"), files.join("\n"))
}

/// An entry point that calls the template of this name.
fn entry(name: &'static str, template: &str) -> Entry {
    Entry::new(name, THREADS, format!("{template}(kernel, split)"))
}

/// A launch of at least this many threads.
fn config(entry: &'static str, threads: u64, split: Split) -> LaunchConfig {
    LaunchConfig { split, ..LaunchConfig::whole(entry, threads.div_ceil(THREADS), THREADS) }
}

/// Whether an `int` can count four times the elements of a buffer with these extents, which leaves room for the work
/// space.
fn counts_in_32_bits(extents: &[Dim], numbers: &[Scalar]) -> bool {
    fit_32_bits(&[extents, &[Dim::Const(4)]].concat(), [], numbers)
}

/// The values of the extents. `None` if any is 0, since there is then nothing to do.
fn sizes<const N: usize>(extents: &[Dim], numbers: &[Scalar]) -> Option<[u64; N]> {
    let sizes = std::array::from_fn(|axis| extents[axis].resolve(numbers).unsigned_abs());
    (!sizes.contains(&0)).then_some(sizes)
}

fn write_sizes(code: &mut Code, names: &[&str], extents: &[Dim]) {
    for (name, extent) in names.iter().zip(extents) {
        code.getter(&format!("Index {name}()"), &divisor(*extent).to_string());
    }
}

fn write_total_type(code: &mut Code, dtype: DType) {
    emit!(code, "typedef {} Total;", element_type(if dtype.is_float() { DType::F64 } else { DType::I64 }));
}
