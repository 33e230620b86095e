//! Uploads that stay on a GPU. As in a run, the one that is needed last makes way when memory is short.

use std::collections::BTreeSet;

use tl_runtime::device::{DeviceId, Stream};

use super::{DryRun, Known};
use crate::explain::sites::{Certainty, Tally};
use crate::explain::timeline::Point;
use crate::ir::{Instruction, Type, Value};

/// Those of one GPU.
#[derive(Default)]
pub struct ResidencyCache {
    /// The bytes that its other tensors take.
    pub others: usize,
    held: usize,
    pub most_held: usize,
    fetches: u64,
    /// The full ones, by the fetch at which each is needed.
    full: BTreeSet<(u64, Value)>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct CacheEntry {
    arrival: Point,
    bytes: usize,
    needed: u64,
}

impl DryRun<'_> {
    pub(super) fn fetch(&mut self, at: usize, reuse_distance: Option<u64>) {
        let Instruction { operands, results, .. } = self.sites[at].instruction;
        let (slot, gpu, bytes) =
            (operands[0], self.function.values.device(results[0]), self.bytes(results[0]).unwrap_or(0));
        if self.known[slot.index()] == Known::Evicted {
            let streamed = Tally { is_streamed: true, certainty: Certainty::About, ..Tally::default() };
            self.sites[at].blocks[0].clone().for_each(|upload| self.sites[upload].tally.merge(&streamed));
        }
        let arrival = self.take_entry(slot).or_else(|| self.send(at, gpu)).unwrap_or_default();
        self.timeline.wait((gpu, Stream::Compute), gpu, arrival);
        self.make_room(gpu, bytes);
        let cache = &mut self.gpu(gpu).cache;
        cache.fetches += 1;
        if let Some(needed) = reuse_distance.map(|gap| cache.fetches + gap) {
            cache.held = cache.held.saturating_add(bytes);
            cache.most_held = cache.most_held.max(cache.held);
            cache.full.insert((needed, slot));
            self.set(slot, Known::Cached(CacheEntry { arrival, bytes, needed }));
        }
    }

    /// The guess is taken to be right.
    pub(super) fn prefetch(&mut self, at: usize) {
        let slot = self.sites[at].instruction.operands[0];
        if let Type::CacheSlot(gpu) = self.function.values[slot].ty
            && let Some(arrival) = self.send(at, gpu)
        {
            self.set(slot, Known::Cached(CacheEntry { arrival, bytes: 0, needed: 0 }));
        }
    }

    pub(super) fn take_entry(&mut self, slot: Value) -> Option<Point> {
        let (&Type::CacheSlot(gpu), &Known::Cached(entry)) =
            (&self.function.values[slot].ty, &self.known[slot.index()])
        else {
            return None;
        };
        let cache = &mut self.gpu(gpu).cache;
        cache.held = cache.held.saturating_sub(entry.bytes);
        cache.full.remove(&(entry.needed, slot));
        self.set(slot, Known::Nothing);
        Some(entry.arrival)
    }

    fn send(&mut self, at: usize, gpu: DeviceId) -> Option<Point> {
        self.block(self.sites[at].blocks[0].clone()).then(|| self.timeline.end_of((gpu, Stream::Upload)))
    }

    fn make_room(&mut self, gpu: DeviceId, bytes: usize) {
        let room = self.budget.saturating_sub(self.gpu(gpu).cache.others).saturating_sub(bytes);
        while self.gpu(gpu).cache.held > room
            && let Some((_, slot)) = self.gpu(gpu).cache.full.pop_last()
        {
            self.take_entry(slot);
            self.set(slot, Known::Evicted);
        }
    }
}
