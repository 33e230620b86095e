//! Copies between devices, and the events that order them.
//!
//! An emulated GPU keeps the same books and really copies, except a mapped file, which never changes.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::registers::Content;
use super::staging::pieces;
use super::{Executor, RunError};
use crate::device::{Actor, Address, DeviceId, Lane, Mark, Stream};
use crate::machine::Machine;
use crate::memory::{Buffer, Purpose, STAGING_BYTES, Space};
use crate::plan::{Step, TransferSite};
use crate::report::{Job, Tally};

/// The host waits for the oldest download when it is this far ahead.
const MAX_LANDINGS: usize = 256;
const MAX_HELD_BYTES: usize = STAGING_BYTES * 3 / 8;

/// The pieces of downloads that the host has yet to move out of staging, oldest first.
#[derive(Default)]
pub struct Landings(VecDeque<Landing>);

struct Landing {
    arrival: Rc<Mark>,
    staged: Rc<Buffer>,
    target: Rc<Buffer>,
    start: usize,
}

/// A place in a buffer.
type At<'a> = (&'a Buffer, usize);

fn address((buffer, offset): At) -> Address {
    buffer.address() + offset as Address
}

impl Executor<'_> {
    /// A download may go `into` an existing buffer, at an offset in bytes.
    pub(super) fn copy_async(
        &mut self,
        position: usize,
        step: &Step,
        into: Option<(Rc<Buffer>, i64)>,
    ) -> Result<(), RunError> {
        let &TransferSite { from, to, .. } = &self.plan.transfers[position];
        let source = self.registers.buffer(step.operands[0]).clone();
        let mut tally = Tally::new(position, source.bytes);
        self.finish_unless_overlapping([from, to])?;
        let copy = match (from, to) {
            (DeviceId::Cpu, gpu) => self.upload(&source, gpu, &mut tally)?,
            (gpu, DeviceId::Cpu) => {
                let (target, offset) = match into {
                    Some((whole, offset)) => {
                        let fits = |offset: &usize| offset + source.bytes <= whole.bytes;
                        let offset = usize::try_from(offset).ok().filter(fits).ok_or_else(RunError::out_of_bounds)?;
                        (whole, offset)
                    }
                    None => (self.allocate(Purpose::Compute(DeviceId::Cpu), source.bytes)?, 0),
                };
                self.download(&source, gpu, &target, offset, &mut tally)?;
                target
            }
            _ => self.pass_to_peer(&source, from, to, &mut tally)?,
        };
        self.finish_unless_overlapping([from, to])?;
        self.report.transfers[position].add(&tally);
        self.registers.set(step.results[0], Content::Buffer(copy));
        Ok(())
    }

    pub(super) fn sync(&mut self, position: usize, step: &Step) -> Result<(), RunError> {
        self.report.syncs[position] += 1;
        for &operand in &step.operands {
            self.machine.devices.wait(Actor::Host, self.registers.event(operand))?;
        }
        // What has arrived may have been computed on any GPU.
        self.check_for_faults()?;
        self.land_arrived()
    }

    /// Completes the downloads that the host has waited for.
    pub(super) fn land_arrived(&mut self) -> Result<(), RunError> {
        for landing in std::mem::take(&mut self.landings.0) {
            match self.machine.devices.is_past(Actor::Host, &landing.arrival) {
                true => self.land(&landing)?,
                false => self.landings.0.push_back(landing),
            }
        }
        Ok(())
    }

    fn land(&mut self, Landing { arrival, staged, target, start }: &Landing) -> Result<(), RunError> {
        self.machine.devices.wait(Actor::Host, arrival)?;
        // SAFETY: the piece has arrived, and its part of the target is nobody's to read until it has landed.
        unsafe { self.copy_on_host(staged.address(), address((target, *start)), staged.bytes) }
    }

    fn finish_unless_overlapping(&mut self, devices: [DeviceId; 2]) -> Result<(), RunError> {
        if !self.machine.transfers.overlaps {
            devices.into_iter().try_for_each(|device| self.machine.devices.finish(device))?;
        }
        Ok(())
    }

    fn upload(&mut self, source: &Buffer, gpu: DeviceId, tally: &mut Tally) -> Result<Rc<Buffer>, RunError> {
        let Machine { pools, devices, .. } = &mut *self.machine;
        devices.checkpoint(gpu)?;
        let (lane, purpose) = (Lane(gpu, Stream::Upload), Purpose::Upload(gpu));
        let shared = source.mapped_file().filter(|_| !devices.is_real_gpu(gpu));
        tally.moves_data = shared.is_none();
        let copy = match shared {
            Some(bytes) => pools.borrow_as_upload(devices, gpu, bytes),
            None => pools.allocate(devices, purpose, source.bytes),
        };
        let copy = copy.map_err(|error| RunError::allocating(error, purpose, source.bytes))?;
        tally.is_ahead = devices.kernels_before_upload(gpu) < devices.kernels(gpu);
        for Range { start, end } in pieces(source.bytes) {
            let staged = if source.is_pinned() { None } else { self.staging(end - start)? };
            if let Some(staged) = staged.as_ref().filter(|_| tally.moves_data) {
                // SAFETY: the piece is within the source, which the plan has waited for, and the staging is unguarded.
                unsafe { self.copy_on_host(address((source, start)), staged.address(), end - start)? };
            }
            let from = staged.as_deref().map_or((source, start), |staged| (staged, 0));
            // SAFETY: the host has written the source, and the pools have made the lane wait for the copy's block.
            unsafe { self.queue_piece(lane, from, (&copy, start), end - start, tally)? };
        }
        Ok(copy)
    }

    fn download(
        &mut self,
        source: &Buffer,
        gpu: DeviceId,
        target: &Rc<Buffer>,
        offset: usize,
        tally: &mut Tally,
    ) -> Result<(), RunError> {
        for Range { start, end } in pieces(source.bytes) {
            while (self.landings.0.len() >= MAX_LANDINGS
                || self.machine.pools.reserved_and_held(Space::Staging).1 > MAX_HELD_BYTES)
                && let Some(oldest) = self.landings.0.pop_front()
            {
                self.land(&oldest)?;
            }
            let staged = if target.is_pinned() { None } else { self.staging(end - start)? };
            let to = staged.as_deref().map_or((&**target, offset + start), |staged| (staged, 0));
            // SAFETY: the plan has made the lane wait for the source, and nothing else uses the host's buffer.
            let arrival =
                unsafe { self.queue_piece(Lane(gpu, Stream::Download), (source, start), to, end - start, tally)? };
            self.landings.0.extend(staged.map(|staged| Landing {
                arrival,
                staged,
                target: target.clone(),
                start: offset + start,
            }));
        }
        Ok(())
    }

    fn pass_to_peer(
        &mut self,
        source: &Buffer,
        from: DeviceId,
        to: DeviceId,
        tally: &mut Tally,
    ) -> Result<Rc<Buffer>, RunError> {
        self.machine.devices.checkpoint(to)?;
        let copy = self.allocate(Purpose::Upload(to), source.bytes)?;
        let (out, into, devices) = (Lane(from, Stream::Download), Lane(to, Stream::Upload), &mut self.machine.devices);
        if source.bytes > 0 && devices.reaches(to, from)? {
            let peer = devices[from].as_peer();
            self.clock(Job::Copy(tally.transfer), into, |this| {
                // SAFETY: both have this size, and the lane has waited for both. Their guards last until the copy ends.
                Ok(unsafe {
                    this.machine.devices[to].copy_from(&peer, source.address(), copy.address(), source.bytes)
                }?)
            })?;
            self.guard_job(into, [source, &copy], tally)?;
            return Ok(copy);
        }
        // The plan has made only the receiving lane wait for the source.
        let ready = devices.mark(into)?;
        devices.wait(Actor::Lane(out), &ready)?;
        for Range { start, end } in pieces(source.bytes) {
            let between = self.staging(end - start)?;
            let between = between.map_or_else(|| self.allocate(Purpose::Compute(DeviceId::Cpu), end - start), Ok)?;
            // SAFETY: the lane has waited for the source, and nothing else uses the host's buffer.
            let arrival = unsafe { self.queue_piece(out, (source, start), (&between, 0), end - start, tally)? };
            self.machine.devices.wait(Actor::Lane(into), &arrival)?;
            // SAFETY: the lane has waited for the piece, and for the copy's block.
            unsafe { self.queue_piece(into, (&between, 0), (&copy, start), end - start, tally)? };
        }
        Ok(copy)
    }

    /// Queues a copy between the host and `lane`'s GPU, and gives its end.
    ///
    /// # Safety
    /// Both buffers have `bytes` from their offsets on, and the lane comes after every access that conflicts with it.
    unsafe fn queue_piece(
        &mut self,
        lane: Lane,
        from: At,
        to: At,
        bytes: usize,
        tally: &mut Tally,
    ) -> Result<Rc<Mark>, RunError> {
        if tally.moves_data {
            self.clock(Job::Copy(tally.transfer), lane, |this| {
                // SAFETY: the caller orders earlier accesses, and the guards order later ones.
                Ok(unsafe { this.machine.devices[lane.0].copy(lane.1, address(from), address(to), bytes) }?)
            })?;
        }
        let end = self.guard_job(lane, [from.0, to.0], tally)?;
        if !from.0.is_pinned() && !to.0.is_pinned() {
            // The driver promises nothing about when it is done with pageable memory.
            self.machine.devices.wait(Actor::Host, &end)?;
            (tally.is_pinned, tally.is_ahead) = (false, false);
        }
        Ok(end)
    }

    /// Books the copy that has just been queued on `lane`.
    fn guard_job(&mut self, lane: Lane, buffers: [&Buffer; 2], tally: &mut Tally) -> Result<Rc<Mark>, RunError> {
        let devices = &mut self.machine.devices;
        devices.count_job(lane);
        // With nothing to guard them, the buffers must not go back to their pools before the copy ends.
        let end = devices.mark(lane).inspect_err(|_| drop(devices.finish(lane.0)))?;
        buffers.iter().for_each(|buffer| buffer.guard(&end));
        tally.pieces += 1;
        Ok(end)
    }
}
