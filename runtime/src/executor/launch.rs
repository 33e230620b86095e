//! Launching kernels, in place where a buffer has no other holder.

use std::rc::Rc;

use smallvec::SmallVec;
use tl_kernels::Scalar;

use super::registers::{Content, too_large};
use super::{Executor, RunError};
use crate::device::{Address, DeviceId, Dispatch, Stream, StreamId};
use crate::memory::{Buffer, Purpose};
use crate::plan::{Argument, Bounds, Destination, Step};
use crate::report::Job;
use crate::value::HostValue;

impl Executor<'_> {
    pub(super) fn launch(&mut self, position: usize, step: &Step) -> Result<(), RunError> {
        let site = &self.plan.launches[position];
        let kernel = &self.plan.kernels[site.kernel];
        // The lists are filled in place, because moving one that `collect` has just written stalls on its stores.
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
            outputs.push(buffer.address());
            self.registers.set(result, Content::Buffer(buffer));
        }
        operands[..kernel.inputs.len()].iter().for_each(|input| inputs.push(input.address()));
        // A dry run's placeholders may point anywhere, and its devices touch no memory.
        let input_bytes = operands[..inputs.len()].iter().map(|input| input.bytes);
        let output_bytes = step.results.iter().map(|&result| self.registers.buffer(result).bytes);
        let is_in_bounds = self.stays_in_bounds(position, &numbers, input_bytes, output_bytes);
        if !is_in_bounds && !self.machine.devices.are_models {
            return Err(RunError::out_of_bounds());
        }
        for (output, (_, destination)) in site.outputs.iter().enumerate() {
            if let Destination::Into(target) = *destination
                && outputs[output] != operands[target].address()
                && is_in_bounds
            {
                self.clone_target(position, step, output, &numbers, (step.operands[target], &operands[target]))?;
            }
        }

        let dispatch = Dispatch {
            kernel: &self.kernels[position],
            inputs: &inputs,
            outputs: &outputs,
            numbers: &numbers,
            first_check: site.first_check,
        };
        let stream = StreamId(site.device, Stream::Compute);
        self.time_job(Job::Kernel(position), stream, |this| {
            let device = &mut this.machine.devices[site.device];
            // SAFETY: the kernel stays within its buffers, as just checked, and the plan waits for their uploads. The
            // pools hand them out again only to work that comes after this kernel.
            Ok(unsafe { device.launch(&dispatch) }?)
        })?;
        self.report.launches[position] += 1;
        // A GPU's faults are read when the host next waits for it, even if the GPU is emulated.
        if site.device == DeviceId::Cpu {
            return if kernel.checks.is_empty() { Ok(()) } else { self.check_for_fault(site.device) };
        }
        let number = self.machine.devices.count_job(stream);
        let results = step.results.iter().map(|&result| self.registers.buffer(result));
        operands.iter().chain(results).for_each(|buffer| buffer.use_in_kernel(number));
        Ok(())
    }

    /// Whether a launch stays within buffers of these sizes in bytes.
    pub(super) fn stays_in_bounds(
        &self,
        position: usize,
        numbers: &[Scalar],
        inputs: impl Iterator<Item = usize>,
        outputs: impl Iterator<Item = usize>,
    ) -> bool {
        if let Bounds::Checked(needed) = &self.plan.bounds[position] {
            return inputs.zip(needed).all(|(bytes, &needed)| bytes >= needed);
        }
        let site = &self.plan.launches[position];
        let (mut input_bytes, mut output_bytes) = (SmallVec::<[usize; 8]>::new(), SmallVec::<[usize; 4]>::new());
        inputs.for_each(|bytes| input_bytes.push(bytes));
        outputs.for_each(|bytes| output_bytes.push(bytes));
        self.plan.kernels[site.kernel].stays_in_bounds(
            numbers,
            &input_bytes,
            &output_bytes,
            site.device == DeviceId::Cpu,
        )
    }

    /// Reuses or allocates the buffer for one output. It has exactly `bytes` bytes.
    fn output_buffer(
        &mut self,
        device: DeviceId,
        destination: Destination,
        operands: &[Rc<Buffer>],
        bytes: usize,
    ) -> Result<Rc<Buffer>, RunError> {
        if let Destination::Over(operand) | Destination::Into(operand) = destination
            && operands[operand].is_writable()
            && operands[operand].bytes == bytes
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

    pub(super) fn number(&self, argument: &Argument) -> Result<Scalar, RunError> {
        Ok(match *argument {
            Argument::Size(ref size) => Scalar::I64(self.registers.evaluate(size)?),
            Argument::Number(register, ty) => match self.registers.host(register) {
                HostValue::Float(value) => Scalar::F64(*value).cast(ty),
                _ => Scalar::I64(self.registers.int(register)).cast(ty),
            },
        })
    }
}
