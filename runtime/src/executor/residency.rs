//! Fetches and prefetches. A fetch skips its upload if the residency cache has the tensor from an earlier use, or from
//! the previous iteration's prefetch.

use super::registers::Content;
use super::{Executor, RunError};
use crate::device::{DeviceId, Stream, StreamId, Waiter};
use crate::memory::{CacheEntry, Keys};
use crate::plan::{Block, Register, Step};
use crate::value::HostValue;

/// A slot stops prefetching after this many mispredictions in a row, since wrong prefetches only double the traffic.
const MAX_MISPREDICTIONS: u32 = 2;

impl Executor<'_> {
    /// `run` runs the upload's steps, which a dry run does in its own way.
    pub(super) fn fetch(
        &mut self,
        upload: &Block,
        reuse_distance: Option<u64>,
        step: &Step,
        run: impl FnOnce(&mut Self, &[Step]) -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        let (slot, keys) = (self.registers.cache_slot(step.operands[0]).clone(), self.keys(&step.operands[1..]));
        let (slot, reuse_distance) = match reuse_distance {
            Some(planned) if !keys.is_empty() => {
                let (item, observed) = self.machine.pools.cache.item(&slot, &keys);
                (item, observed.or(Some(planned)))
            }
            _ => (slot, reuse_distance),
        };
        let found = self.machine.pools.cache.take(&slot);
        if let Some(entry) = &found {
            slot.mispredictions.update(|count| if entry.keys == keys { 0 } else { count + 1 });
        }
        let entry = match found.filter(|entry| entry.keys == keys) {
            Some(entry) => entry,
            None => CacheEntry { keys, ..self.run_upload(upload, slot.gpu, run)? },
        };
        self.machine.devices.wait(Waiter::Stream(StreamId(slot.gpu, Stream::Compute)), &entry.arrival)?;
        self.registers.set(step.results[0], Content::Buffer(entry.buffer.clone()));
        if let Some(fetches) = reuse_distance {
            self.machine.pools.cache.put(&slot, entry, fetches);
        }
        Ok(())
    }

    pub(super) fn prefetch(
        &mut self,
        upload: &Block,
        step: &Step,
        run: impl FnOnce(&mut Self, &[Step]) -> Result<(), RunError>,
    ) {
        let slot = self.registers.cache_slot(step.operands[0]).clone();
        if slot.mispredictions.get() >= MAX_MISPREDICTIONS {
            return;
        }
        match self.run_upload(upload, slot.gpu, run) {
            Ok(entry) => self.machine.pools.cache.put(&slot, entry, 1),
            // The next iteration may never run. If it does, it will meet the error itself.
            Err(_) => upload.steps.iter().for_each(|step| self.registers.empty(&step.results)),
        }
    }

    /// Runs a block that yields an upload and its keys, and makes a cache entry of them.
    fn run_upload(
        &mut self,
        upload: &Block,
        gpu: DeviceId,
        run: impl FnOnce(&mut Self, &[Step]) -> Result<(), RunError>,
    ) -> Result<CacheEntry, RunError> {
        run(self, &upload.steps)?;
        let (buffer, keys) = (self.registers.buffer(upload.yielded[0]).clone(), self.keys(&upload.yielded[1..]));
        self.registers.empty(&upload.moved);
        Ok(CacheEntry { buffer, keys, arrival: self.machine.devices.record(StreamId(gpu, Stream::Upload))? })
    }

    fn keys(&self, numbers: &[Register]) -> Keys {
        let bits = |&register: &Register| match self.registers.host(register) {
            HostValue::Float(value) => value.to_bits(),
            _ => self.registers.int(register).cast_unsigned(),
        };
        numbers.iter().map(bits).collect()
    }
}
