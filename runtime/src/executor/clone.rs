//! Clones: the copy that an update makes of its target when it cannot write in place.

use std::ops::Range;

use smallvec::SmallVec;
use tl_kernels::{Kernel, Scalar};

use super::{Executor, RunError};
use crate::device::{Address, DeviceId, Stream, StreamId};
use crate::memory::Buffer;
use crate::plan::{Register, Step};
use crate::report::{CloneReason, Job};

/// If a kernel stores runs of fewer elements than this, copying the whole target is cheaper than copying between them.
const MIN_RUN: usize = 48;

/// The ranges of elements, among `count`, between the runs that are stored to `output`. `None` if those are short.
fn unwritten_ranges(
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

impl Executor<'_> {
    /// Gives one output of a launch those elements of its `target` that the kernel is not about to store.
    pub(super) fn clone_target(
        &mut self,
        position: usize,
        step: &Step,
        output: usize,
        numbers: &[Scalar],
        (register, target): (Register, &Buffer),
    ) -> Result<(), RunError> {
        let (site, clone) = (&self.plan.launches[position], self.registers.buffer(step.results[output]).clone());
        let kernel = &self.plan.kernels[site.kernel];
        let element = kernel.outputs[output].bytes();
        let (count, limit) = (clone.bytes / element, clone.bytes.min(target.bytes) / element);
        // On a GPU one large copy is cheaper than many small ones.
        let unwritten =
            (site.device == DeviceId::Cpu).then(|| unwritten_ranges(kernel, output, numbers, count)).flatten();
        let whole = unwritten.is_none().then_some(0..count);
        let mut bytes = 0;
        self.time_job(Job::Clone(position), StreamId(site.device, Stream::Compute), |this| {
            for range in unwritten.into_iter().flatten().chain(whole).filter(|range| !range.is_empty()) {
                if range.end > limit {
                    return Err(RunError::out_of_bounds());
                }
                let [from, to] = [target, &clone].map(|buffer| buffer.address() + (range.start * element) as Address);
                // SAFETY: the range lies within both buffers, and the target is ordered like the kernel's inputs.
                unsafe { this.machine.devices[site.device].copy(Stream::Compute, from, to, range.len() * element)? };
                bytes += (range.len() * element) as u64;
            }
            Ok(())
        })?;
        if bytes > 0 {
            self.report.clones.entry(position).or_default().add(bytes, reason(step, register, target));
        }
        Ok(())
    }
}

fn reason(step: &Step, register: Register, target: &Buffer) -> CloneReason {
    if !step.moved.contains(&register) {
        CloneReason::UsedLater
    } else if step.operands.iter().filter(|&&operand| operand == register).count() > 1 {
        CloneReason::ReadsItself
    } else if target.is_read_only() {
        CloneReason::ReadOnly
    } else {
        CloneReason::Shared
    }
}
