//! A model of the residency cache. Like the runtime's, it uses Belady eviction: the entry whose next use is furthest
//! away goes first.

use std::collections::BTreeSet;

use tl_runtime::device::{DeviceId, Stream};

use super::{DryRun, Known};
use crate::explain::sites::{Certainty, Stats};
use crate::explain::timeline::Point;
use crate::ir::{Instruction, Type, Value};

/// The cache of one GPU.
#[derive(Default)]
pub struct ResidencyCache {
    /// The bytes that the GPU's tensors outside the cache take.
    pub uncached_bytes: usize,
    cached_bytes: usize,
    pub max_cached_bytes: usize,
    fetches: u64,
    /// The occupied slots, ordered by the number of the fetch that next uses each.
    by_next_use: BTreeSet<(u64, Value)>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CacheEntry {
    arrival: Point,
    bytes: usize,
    next_use: u64,
}

impl DryRun<'_> {
    pub(super) fn fetch(&mut self, at: usize, reuse_distance: Option<u64>) {
        let Instruction { operands, results, .. } = self.sites[at].instruction;
        let (slot, gpu, bytes) =
            (operands[0], self.function.values.device(results[0]), self.bytes(results[0]).unwrap_or(0));
        if self.known[slot.index()] == Known::Evicted {
            let streamed = Stats { is_streamed: true, certainty: Certainty::About, ..Stats::default() };
            self.sites[at].blocks[0].clone().for_each(|upload| self.sites[upload].stats.merge(&streamed));
        }
        let arrival = self.take_entry(slot).or_else(|| self.run_upload(at, gpu)).unwrap_or_default();
        self.timeline.wait((gpu, Stream::Compute), gpu, arrival);
        self.make_room(gpu, bytes);
        let cache = &mut self.gpu(gpu).cache;
        cache.fetches += 1;
        if let Some(next_use) = reuse_distance.map(|distance| cache.fetches + distance) {
            cache.cached_bytes = cache.cached_bytes.saturating_add(bytes);
            cache.max_cached_bytes = cache.max_cached_bytes.max(cache.cached_bytes);
            cache.by_next_use.insert((next_use, slot));
            self.set(slot, Known::Cached(CacheEntry { arrival, bytes, next_use }));
        }
    }

    /// The dry run assumes that every prefetch predicts the right keys.
    pub(super) fn prefetch(&mut self, at: usize) {
        let slot = self.sites[at].instruction.operands[0];
        if let Type::CacheSlot(gpu) = self.function.values[slot].ty
            && let Some(arrival) = self.run_upload(at, gpu)
        {
            self.set(slot, Known::Cached(CacheEntry { arrival, bytes: 0, next_use: 0 }));
        }
    }

    pub(super) fn take_entry(&mut self, slot: Value) -> Option<Point> {
        let (&Type::CacheSlot(gpu), &Known::Cached(entry)) =
            (&self.function.values[slot].ty, &self.known[slot.index()])
        else {
            return None;
        };
        let cache = &mut self.gpu(gpu).cache;
        cache.cached_bytes = cache.cached_bytes.saturating_sub(entry.bytes);
        cache.by_next_use.remove(&(entry.next_use, slot));
        self.set(slot, Known::Nothing);
        Some(entry.arrival)
    }

    fn run_upload(&mut self, at: usize, gpu: DeviceId) -> Option<Point> {
        self.block(self.sites[at].blocks[0].clone()).then(|| self.timeline.end_of((gpu, Stream::Upload)))
    }

    fn make_room(&mut self, gpu: DeviceId, bytes: usize) {
        let room = self.budget.saturating_sub(self.gpu(gpu).cache.uncached_bytes).saturating_sub(bytes);
        while self.gpu(gpu).cache.cached_bytes > room
            && let Some((_, slot)) = self.gpu(gpu).cache.by_next_use.pop_last()
        {
            self.take_entry(slot);
            self.set(slot, Known::Evicted);
        }
    }
}
