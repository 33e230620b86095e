//! Finds the ranges of an output that a kernel does not write. An update that cannot run in place needs to copy only
//! these from its target.

use std::ops::Range;

use smallvec::SmallVec;
use tl_kernels::{Kernel, Scalar};

/// If a kernel stores runs of fewer elements than this, copying the whole target is cheaper than copying between them.
const MIN_RUN: usize = 128;

/// The ranges of elements, among `count`, between the runs that are stored to `output`. `None` if those are short.
pub fn unwritten_ranges(
    kernel: &Kernel,
    output: usize,
    numbers: &[Scalar],
    count: usize,
) -> Option<impl Iterator<Item = Range<usize>>> {
    let mut stores = kernel.stores.iter().filter(|store| store.output == output);
    let (Some(store), None) = (stores.next(), stores.next()) else { return None };
    let mut axes = SmallVec::<[[usize; 2]; 6]>::new();
    for (stride, extent) in store.at.strides.iter().zip(&kernel.axes) {
        match [stride, extent].map(|dim| dim.resolve(numbers)) {
            [stride, extent] if extent == 1 || stride == 0 && extent > 0 => {}
            [stride, extent] if stride > 0 && extent > 0 => axes.push([stride as usize, extent as usize]),
            _ => return None,
        }
    }
    axes.sort_unstable();
    let [1, run] = *axes.first().filter(|[_, run]| *run >= MIN_RUN)? else { return None };
    // The runs come in order if each axis has a stride at least as large as the reach of the axes inside it.
    axes.iter().try_fold(1, |reach, [stride, extent]| (*stride >= reach).then(|| reach + stride * (extent - 1)))?;
    let (first, runs) =
        (store.at.offset.resolve(numbers) as usize, axes[1..].iter().map(|[_, extent]| extent).product());
    let start = move |index: usize| {
        let step = |(start, rest): (usize, usize), [stride, extent]: &[usize; 2]| {
            (start + rest % extent * stride, rest / extent)
        };
        if index == runs { count } else { axes[1..].iter().fold((first, index), step).0 }
    };
    Some((0..=runs).map(start).scan(0, move |end, start| Some(std::mem::replace(end, start + run)..start)))
}
