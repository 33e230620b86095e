//! Preparing and launching kernels, in place where a buffer has no other holder.

use std::collections::BTreeSet;
use std::rc::Rc;

use smallvec::SmallVec;
use tl_kernels::{Kernel, Scalar};

use super::registers::{Content, too_large};
use super::unwritten::unwritten_ranges;
use super::{Executor, RunError};
use crate::device::{self, Address, DeviceId, Stream};
use crate::devices::Lane;
use crate::memory::{Buffer, Purpose};
use crate::plan::{Argument, Destination, Launch, Step};
use crate::timing::Job;
use crate::value::HostValue;

impl Executor<'_> {
    pub(super) fn prepare_kernels(&mut self) -> Result<(), RunError> {
        let launches = &self.plan.launches;
        self.handles = vec![0; launches.len()];
        for device in launches.iter().map(|launch| launch.device).collect::<BTreeSet<_>>() {
            let on_device = || launches.iter().enumerate().filter(|(_, launch)| launch.device == device);
            let needed = Vec::from_iter(on_device().map(|(_, launch)| launch.kernel).collect::<BTreeSet<_>>());
            let kernels: Vec<_> = needed.iter().map(|&kernel| self.plan.kernels[kernel].clone()).collect();
            let handles = self.machine.devices[device].prepare(&kernels)?;
            for (position, launch) in on_device() {
                self.handles[position] = handles[needed.partition_point(|&kernel| kernel < launch.kernel)];
            }
        }
        Ok(())
    }

    /// More `times` than one are for a kernel that works in place, and can be repeated.
    pub(super) fn launch(&mut self, position: usize, step: &Step, times: usize) -> Result<(), RunError> {
        let site = &self.plan.launches[position];
        let kernel = &self.plan.kernels[site.kernel];
        // The lists are filled where they lie: moving one that `collect` has just written stalls on its stores.
        let (mut operands, mut inputs) = (SmallVec::<[Rc<Buffer>; 8]>::new(), SmallVec::<[Address; 8]>::new());
        step.operands.iter().for_each(|&operand| operands.push(self.registers.buffer(operand).clone()));
        self.registers.empty(&step.moved);
        let mut numbers = SmallVec::<[Scalar; 8]>::new();
        for argument in &site.numbers {
            numbers.push(self.number(argument)?);
        }

        let mut outputs = SmallVec::<[Address; 4]>::new();
        for (output, ((count, destination), &result)) in site.outputs.iter().zip(&step.results).enumerate() {
            let bytes =
                self.registers.count(count)?.checked_mul(kernel.outputs[output].bytes()).ok_or_else(too_large)?;
            let buffer = self.output_buffer(site.device, *destination, &operands, bytes)?;
            if let Destination::Into(target) = *destination
                && !Rc::ptr_eq(&buffer, &operands[target])
            {
                self.copy_rest(site, output, &numbers, [&operands[target], &buffer], bytes)?;
            }
            outputs.push(buffer.address());
            self.registers.set(result, Content::Buffer(buffer));
        }
        operands[..kernel.inputs.len()].iter().for_each(|input| inputs.push(input.address()));
        debug_assert!(self.stays_in_bounds(kernel, &numbers, &operands, step), "a kernel leaves its buffers");

        let launch = device::Launch {
            kernel: self.handles[position],
            inputs: &inputs,
            outputs: &outputs,
            numbers: &numbers,
            first_check: site.first_check,
        };
        let lane = Lane(site.device, Stream::Compute);
        self.clock(Job::Kernel(position), lane, |this| {
            let device = &mut this.machine.devices[site.device];
            // SAFETY: the plan sizes the buffers for the kernel and waits for their uploads. The pools hand them out
            // again only to work that comes after this kernel.
            Ok(unsafe { if times == 1 { device.launch(&launch) } else { device.repeat(&launch, times) } }?)
        })?;
        self.report.launches[position] += times as u64;
        // A GPU's checks are looked at when the host next waits for it, also if it is emulated.
        if site.device == DeviceId::Cpu {
            return if kernel.checks.is_empty() { Ok(()) } else { self.check_for_fault(site.device) };
        }
        let number = self.machine.devices.count_job(lane);
        let results = step.results.iter().map(|&result| self.registers.buffer(result));
        operands.iter().chain(results).for_each(|buffer| buffer.use_in_kernel(number));
        Ok(())
    }

    fn stays_in_bounds(&self, kernel: &Kernel, numbers: &[Scalar], operands: &[Rc<Buffer>], step: &Step) -> bool {
        let inputs: Vec<_> = operands.iter().map(|operand| operand.bytes).collect();
        let outputs: Vec<_> = step.results.iter().map(|&result| self.registers.buffer(result).bytes).collect();
        kernel.stays_in_bounds(numbers, &inputs, &outputs)
    }

    fn output_buffer(
        &mut self,
        device: DeviceId,
        destination: Destination,
        operands: &[Rc<Buffer>],
        bytes: usize,
    ) -> Result<Rc<Buffer>, RunError> {
        if let Destination::Over(operand) | Destination::Into(operand) = destination
            && operands[operand].is_writable()
        {
            operands[operand].prepare_to_overwrite(&mut self.machine.devices, Purpose::Compute(device).writer())?;
            return Ok(operands[operand].clone());
        }
        if destination == Destination::Staging
            && let Some(buffer) = self.spare_staging(bytes)?
        {
            return Ok(buffer);
        }
        self.allocate(Purpose::Compute(device), bytes)
    }

    /// Gives an update's new buffer those elements of its target that the kernel is not about to store.
    fn copy_rest(
        &mut self,
        site: &Launch,
        output: usize,
        numbers: &[Scalar],
        buffers: [&Buffer; 2],
        bytes: usize,
    ) -> Result<(), RunError> {
        let (kernel, device) = (&self.plan.kernels[site.kernel], &mut self.machine.devices[site.device]);
        let element = kernel.outputs[output].bytes();
        // On a GPU one large copy is cheaper than many small ones.
        let unwritten =
            device.gpu_name().is_none().then(|| unwritten_ranges(kernel, output, numbers, bytes / element)).flatten();
        let whole = unwritten.is_none().then_some(0..bytes / element);
        for range in unwritten.into_iter().flatten().chain(whole).filter(|range| !range.is_empty()) {
            let [from, to] = buffers.map(|buffer| buffer.address() + (range.start * element) as Address);
            // SAFETY: the target of an update has its result's size, and is ordered like the kernel's inputs.
            unsafe { device.copy(Stream::Compute, from, to, range.len() * element)? };
        }
        Ok(())
    }

    fn number(&self, argument: &Argument) -> Result<Scalar, RunError> {
        Ok(match *argument {
            Argument::Size(ref size) => Scalar::I64(self.registers.evaluate(size)?),
            Argument::Number(register, ty) => match self.registers.host(register) {
                HostValue::Float(value) => Scalar::F64(*value).cast(ty),
                _ => Scalar::I64(self.registers.int(register)).cast(ty),
            },
        })
    }
}
