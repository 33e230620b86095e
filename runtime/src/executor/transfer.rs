//! Copies between devices, and the events that order them.
//!
//! An emulated GPU has the same accounting as a real one. It really copies data, except for a mapped file, which never
//! changes.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use super::registers::Content;
use super::staging::pieces;
use super::{Executor, RunError};
use crate::device::{Address, DeviceId, Stream, StreamId, SyncPoint, Waiter};
use crate::machine::Machine;
use crate::memory::{Buffer, Purpose, STAGING_BYTES, Space};
use crate::plan::{Step, TransferSite};
use crate::report::{CopyStats, Job};

/// The host waits for the oldest download when this many pieces are pending, or this much staging is in use.
const MAX_PENDING_DOWNLOADS: usize = 256;
const MAX_STAGING_IN_USE: usize = STAGING_BYTES * 3 / 8;

/// The pieces of downloads that the host has yet to move out of staging, oldest first.
#[derive(Default)]
pub struct PendingDownloads(VecDeque<PendingDownload>);

struct PendingDownload {
    arrival: Rc<SyncPoint>,
    staged: Rc<Buffer>,
    target: Rc<Buffer>,
    start: usize,
}

/// A buffer and a byte offset in it.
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
        let mut stats = CopyStats::new(position, source.bytes);
        self.finish_unless_overlapping([from, to])?;
        let copy = match (from, to) {
            (DeviceId::Cpu, gpu) => self.upload(&source, gpu, &mut stats)?,
            (gpu, DeviceId::Cpu) => {
                let (target, offset) = match into {
                    Some((whole, offset)) => {
                        let fits = |offset: &usize| offset + source.bytes <= whole.bytes;
                        let offset = usize::try_from(offset).ok().filter(fits).ok_or_else(RunError::out_of_bounds)?;
                        (whole, offset)
                    }
                    None => (self.allocate(Purpose::Compute(DeviceId::Cpu), source.bytes)?, 0),
                };
                self.download(&source, gpu, &target, offset, &mut stats)?;
                target
            }
            _ => self.pass_to_peer(&source, from, to, &mut stats)?,
        };
        self.finish_unless_overlapping([from, to])?;
        self.report.transfers[position].add(&stats);
        self.registers.set(step.results[0], Content::Buffer(copy));
        Ok(())
    }

    pub(super) fn sync(&mut self, position: usize, step: &Step) -> Result<(), RunError> {
        self.report.syncs[position] += 1;
        for &operand in &step.operands {
            self.machine.devices.wait(Waiter::Host, self.registers.event(operand))?;
        }
        // What has arrived may have been computed on any GPU.
        self.check_for_faults()?;
        self.complete_arrived_downloads()
    }

    /// Completes the downloads that the host has waited for.
    pub(super) fn complete_arrived_downloads(&mut self) -> Result<(), RunError> {
        for download in std::mem::take(&mut self.downloads.0) {
            match self.machine.devices.is_past(Waiter::Host, &download.arrival) {
                true => self.complete_download(&download)?,
                false => self.downloads.0.push_back(download),
            }
        }
        Ok(())
    }

    fn complete_download(
        &mut self,
        PendingDownload { arrival, staged, target, start }: &PendingDownload,
    ) -> Result<(), RunError> {
        self.machine.devices.wait(Waiter::Host, arrival)?;
        // SAFETY: the piece has arrived, and nothing reads its part of the target until this copy is done.
        unsafe { self.copy_on_host(staged.address(), address((target, *start)), staged.bytes) }
    }

    fn finish_unless_overlapping(&mut self, devices: [DeviceId; 2]) -> Result<(), RunError> {
        if !self.machine.transfers.overlaps {
            devices.into_iter().try_for_each(|device| self.machine.devices.finish(device))?;
        }
        Ok(())
    }

    fn upload(&mut self, source: &Buffer, gpu: DeviceId, stats: &mut CopyStats) -> Result<Rc<Buffer>, RunError> {
        let Machine { pools, devices, .. } = &mut *self.machine;
        devices.checkpoint(gpu)?;
        let (stream, purpose) = (StreamId(gpu, Stream::Upload), Purpose::Upload(gpu));
        let shared = source.mapped_file().filter(|_| !devices.is_real_gpu(gpu));
        stats.moves_data = shared.is_none();
        let copy = match shared {
            Some(bytes) => pools.borrow_as_upload(devices, gpu, bytes),
            None => pools.allocate(devices, purpose, source.bytes),
        };
        let copy = copy.map_err(|error| RunError::allocating(error, purpose, source.bytes))?;
        stats.is_overlapped = devices.kernels_before_upload(gpu) < devices.kernels(gpu);
        for Range { start, end } in pieces(source.bytes) {
            let staged = if source.is_pinned() { None } else { self.staging(end - start)? };
            if let Some(staged) = staged.as_ref().filter(|_| stats.moves_data) {
                // SAFETY: the piece is within the source, which the plan has waited for, and no queued copy uses the
                // staging.
                unsafe { self.copy_on_host(address((source, start)), staged.address(), end - start)? };
            }
            let from = staged.as_deref().map_or((source, start), |staged| (staged, 0));
            // SAFETY: the host has written the source, and the pools have made the stream wait for the copy's block.
            unsafe { self.queue_piece(stream, from, (&copy, start), end - start, stats)? };
        }
        Ok(copy)
    }

    fn download(
        &mut self,
        source: &Buffer,
        gpu: DeviceId,
        target: &Rc<Buffer>,
        offset: usize,
        stats: &mut CopyStats,
    ) -> Result<(), RunError> {
        for Range { start, end } in pieces(source.bytes) {
            while (self.downloads.0.len() >= MAX_PENDING_DOWNLOADS
                || self.machine.pools.reserved_and_in_use(Space::Staging).1 > MAX_STAGING_IN_USE)
                && let Some(oldest) = self.downloads.0.pop_front()
            {
                self.complete_download(&oldest)?;
            }
            let staged = if target.is_pinned() { None } else { self.staging(end - start)? };
            let to = staged.as_deref().map_or((&**target, offset + start), |staged| (staged, 0));
            // SAFETY: the plan has made the stream wait for the source, and nothing else uses the host's buffer.
            let arrival =
                unsafe { self.queue_piece(StreamId(gpu, Stream::Download), (source, start), to, end - start, stats)? };
            self.downloads.0.extend(staged.map(|staged| PendingDownload {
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
        stats: &mut CopyStats,
    ) -> Result<Rc<Buffer>, RunError> {
        self.machine.devices.checkpoint(to)?;
        let copy = self.allocate(Purpose::Upload(to), source.bytes)?;
        let (out, into, devices) =
            (StreamId(from, Stream::Download), StreamId(to, Stream::Upload), &mut self.machine.devices);
        if source.bytes > 0 && devices.reaches(to, from)? {
            let peer = devices[from].as_peer();
            self.time_job(Job::Copy(stats.transfer), into, |this| {
                // SAFETY: both have this size, and the stream has waited for both. `track_copy` protects them until the
                // copy ends.
                Ok(unsafe {
                    this.machine.devices[to].copy_from(&peer, source.address(), copy.address(), source.bytes)
                }?)
            })?;
            self.track_copy(into, [source, &copy], stats)?;
            return Ok(copy);
        }
        // The plan has made only the receiving stream wait for the source.
        let ready = devices.record(into)?;
        devices.wait(Waiter::Stream(out), &ready)?;
        for Range { start, end } in pieces(source.bytes) {
            let between = self.staging(end - start)?;
            let between = between.map_or_else(|| self.allocate(Purpose::Compute(DeviceId::Cpu), end - start), Ok)?;
            // SAFETY: the stream has waited for the source, and nothing else uses the host's buffer.
            let arrival = unsafe { self.queue_piece(out, (source, start), (&between, 0), end - start, stats)? };
            self.machine.devices.wait(Waiter::Stream(into), &arrival)?;
            // SAFETY: the stream has waited for the piece, and for the copy's block.
            unsafe { self.queue_piece(into, (&between, 0), (&copy, start), end - start, stats)? };
        }
        Ok(copy)
    }

    /// Queues a copy between the host and `stream`'s GPU, and gives the point at which it ends.
    ///
    /// # Safety
    /// Both buffers have `bytes` from their offsets on, and the stream comes after every access that conflicts with it.
    unsafe fn queue_piece(
        &mut self,
        stream: StreamId,
        from: At,
        to: At,
        bytes: usize,
        stats: &mut CopyStats,
    ) -> Result<Rc<SyncPoint>, RunError> {
        if stats.moves_data {
            self.time_job(Job::Copy(stats.transfer), stream, |this| {
                // SAFETY: the caller orders earlier accesses, and `track_copy` orders later ones.
                Ok(unsafe { this.machine.devices[stream.0].copy(stream.1, address(from), address(to), bytes) }?)
            })?;
        }
        let end = self.track_copy(stream, [from.0, to.0], stats)?;
        if !from.0.is_pinned() && !to.0.is_pinned() {
            // The driver promises nothing about when it is done with pageable memory.
            self.machine.devices.wait(Waiter::Host, &end)?;
            (stats.is_pinned, stats.is_overlapped) = (false, false);
        }
        Ok(end)
    }

    /// Records that the copy just queued on `stream` uses `buffers`, and gives the point at which it ends.
    fn track_copy(
        &mut self,
        stream: StreamId,
        buffers: [&Buffer; 2],
        stats: &mut CopyStats,
    ) -> Result<Rc<SyncPoint>, RunError> {
        let devices = &mut self.machine.devices;
        devices.count_job(stream);
        // If recording fails, nothing keeps the buffers from being reused, so the host waits for the copy to end.
        let end = devices.record(stream).inspect_err(|_| drop(devices.finish(stream.0)))?;
        buffers.iter().for_each(|buffer| buffer.use_in_copy(&end));
        stats.pieces += 1;
        Ok(end)
    }
}
