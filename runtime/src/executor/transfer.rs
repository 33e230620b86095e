//! Staging, asynchronous copies and events.
//!
//! A stand-in for a GPU keeps the same books and really copies, except a mapped file, which never changes.

use std::rc::Rc;

use super::registers::Slot;
use super::{Executor, RunError};
use crate::device::{DeviceId, Stream};
use crate::machine::Machine;
use crate::memory::{Buffer, Guard, Purpose};
use crate::plan::Step;

impl Executor<'_> {
    pub(super) fn stage(&mut self, step: &Step) -> Result<(), RunError> {
        let source = self.registers.buffer(step.operands[0]).clone();
        let staged = if source.purpose == Purpose::Staging {
            source
        } else if let Some(shared) = self.share_mapped(&source, self.machine.devices.pinner(), Purpose::Staging)? {
            shared
        } else {
            self.copy_on_host(&source, Purpose::Staging)?
        };
        self.registers.set(step.results[0], Slot::Buffer(staged));
        Ok(())
    }

    pub(super) fn unstage(&mut self, step: &Step) -> Result<(), RunError> {
        let staged = self.registers.buffer(step.operands[0]).clone();
        let copy = self.copy_on_host(&staged, Purpose::Compute(DeviceId::Cpu))?;
        self.registers.set(step.results[0], Slot::Buffer(copy));
        Ok(())
    }

    pub(super) fn copy_async(&mut self, position: usize, step: &Step) -> Result<(), RunError> {
        let transfer = &self.plan.transfers[position];
        let source = self.registers.buffer(step.operands[0]).clone();
        let counts = &mut self.report.transfers[position];
        (counts.count, counts.bytes) = (counts.count + 1, counts.bytes + source.bytes as u64);
        let copy = if transfer.to == DeviceId::Cpu {
            self.queue_copy(transfer.from, Stream::Download, source, Purpose::Staging)?
        } else if let Some(shared) = self.share_mapped(&source, transfer.to, Purpose::Upload(transfer.to))? {
            shared
        } else {
            self.queue_copy(transfer.to, Stream::Upload, source, Purpose::Upload(transfer.to))?
        };
        self.registers.set(step.results[0], Slot::Buffer(copy));
        Ok(())
    }

    pub(super) fn record(&mut self, device: DeviceId, stream: Stream, step: &Step) -> Result<(), RunError> {
        let event = self.machine.devices[device].record(stream)?;
        for (_, _, buffer) in self.in_flight.extract_if(.., |copy| (copy.0, copy.1) == (device, stream)) {
            buffer.guard(Guard { device, stream, event: event.clone() });
        }
        self.registers.set(step.results[0], Slot::Event(device, event));
        Ok(())
    }

    pub(super) fn sync(&mut self, position: usize, step: &Step) -> Result<(), RunError> {
        self.report.syncs[position] += 1;
        for &operand in &step.operands {
            let (device, event) = self.registers.event(operand);
            self.machine.devices[device].synchronize(event)?;
            self.check_for_fault(device)?;
        }
        Ok(())
    }

    /// `source`'s own bytes under another purpose, if it is a mapped file and `device` is not a real GPU.
    fn share_mapped(
        &mut self,
        source: &Buffer,
        device: DeviceId,
        purpose: Purpose,
    ) -> Result<Option<Rc<Buffer>>, RunError> {
        let Machine { pools, devices, .. } = &mut *self.machine;
        let mapped = source.mapped_file().filter(|_| !devices.is_real_gpu(device));
        Ok(mapped.map(|bytes| pools.borrow(devices, purpose, bytes.clone())).transpose()?)
    }

    fn copy_on_host(&mut self, source: &Buffer, purpose: Purpose) -> Result<Rc<Buffer>, RunError> {
        let copy = self.allocate(purpose, source.bytes)?;
        let host = &mut self.machine.devices[DeviceId::Cpu];
        // SAFETY: both are host buffers of this size. The new one is unguarded, and the plan has waited for the other.
        unsafe { host.copy(Stream::Compute, source.address(), copy.address(), source.bytes)? };
        Ok(copy)
    }

    fn queue_copy(
        &mut self,
        gpu: DeviceId,
        stream: Stream,
        source: Rc<Buffer>,
        purpose: Purpose,
    ) -> Result<Rc<Buffer>, RunError> {
        let copy = self.allocate(purpose, source.bytes)?;
        if source.bytes > 0 {
            // SAFETY: both have this size, and the plan has made the stream wait for the source. They are held until
            // the stream's next event, which then guards them.
            unsafe { self.machine.devices[gpu].copy(stream, source.address(), copy.address(), source.bytes)? };
            self.in_flight.extend([(gpu, stream, source), (gpu, stream, copy.clone())]);
        }
        Ok(copy)
    }
}
