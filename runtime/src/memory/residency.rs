//! The residency cache: slots on a GPU for copies of the CPU's tensors, which are evicted when memory runs short.
//!
//! It uses Belady eviction: the entry whose next use is furthest away goes first. In a cycle of layers, evicting the
//! least recently used (LRU) entry would always evict the one that is needed next.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use smallvec::SmallVec;

use super::buffer::{Block, Buffer};
use crate::device::{Address, DeviceId, SyncPoint};

pub struct CacheSlot {
    pub gpu: DeviceId,
    /// How many prefetched entries in a row had the wrong keys.
    pub mispredictions: Cell<u32>,
    /// The entry, and the time of its next use.
    entry: RefCell<Option<(CacheEntry, u64)>>,
    /// For a stacked tensor, a slot for each of its items.
    items: RefCell<HashMap<Keys, Rc<CacheSlot>>>,
    /// For an item's slot, the time of its last use.
    last_use: Cell<Option<u64>>,
}

pub struct CacheEntry {
    pub buffer: Rc<Buffer>,
    /// The point at which the entry's upload ends.
    pub arrival: Rc<SyncPoint>,
    pub keys: Keys,
}

/// The bits of the numbers that a tensor was computed from.
pub type Keys = SmallVec<[u64; 2]>;

#[derive(Default)]
pub struct ResidencyCache {
    slots: Vec<Weak<CacheSlot>>,
    /// The logical time, which each call of `take` advances by one.
    now: u64,
}

impl CacheSlot {
    pub fn buffers(&self) -> Vec<Rc<Buffer>> {
        let mut buffers: Vec<_> = self.items.borrow().values().flat_map(|item| item.buffers()).collect();
        buffers.extend(self.entry.borrow().iter().map(|(entry, _)| entry.buffer.clone()));
        buffers
    }
}

impl ResidencyCache {
    pub fn add(&mut self, gpu: DeviceId) -> Rc<CacheSlot> {
        if self.slots.len() == self.slots.capacity() {
            self.slots.retain(|slot| slot.strong_count() > 0);
            self.slots.reserve(self.slots.len());
        }
        let (mispredictions, entry, items, last_use) = Default::default();
        let slot = Rc::new(CacheSlot { gpu, mispredictions, entry, items, last_use });
        self.slots.push(Rc::downgrade(&slot));
        slot
    }

    /// The slot for the item of `stack` with these keys, which is about to be used. It comes with the reuse distance that
    /// the item had last time, which is a better guess than a plan can make.
    pub fn item(&mut self, stack: &CacheSlot, keys: &Keys) -> (Rc<CacheSlot>, Option<u64>) {
        let slot = stack.items.borrow_mut().entry(keys.clone()).or_insert_with(|| self.add(stack.gpu)).clone();
        let distance = slot.last_use.replace(Some(self.now)).map(|last| self.now - last);
        (slot, distance)
    }

    pub fn take(&mut self, slot: &CacheSlot) -> Option<CacheEntry> {
        self.now += 1;
        slot.entry.take().map(|(entry, _)| entry)
    }

    /// `reuse_distance` is the expected number of calls of `take` until the entry's next use.
    pub fn put(&self, slot: &CacheSlot, entry: CacheEntry, reuse_distance: u64) {
        slot.entry.replace(Some((entry, self.now + reuse_distance)));
    }

    /// Evicts the entry whose next use is furthest away, among those whose block is suitable and not in use. Gives the
    /// block's address.
    pub(super) fn evict(&self, gpu: DeviceId, is_suitable: impl Fn(&Block) -> bool) -> Option<Address> {
        let candidates = self.slots.iter().filter_map(Weak::upgrade).filter(|slot| slot.gpu == gpu);
        let rated = candidates.filter_map(|slot| {
            let (next_use, address) =
                slot.entry.borrow().as_ref().and_then(|(CacheEntry { buffer, .. }, next_use)| {
                    let block = buffer.block().filter(|block| Rc::strong_count(buffer) == 1 && is_suitable(block))?;
                    Some((*next_use, block.address))
                })?;
            // An overdue entry goes first: it belongs to a loop that has ended, or to a branch that is not taken.
            Some((if next_use < self.now { u64::MAX } else { next_use }, address, slot))
        });
        let (_, address, slot) = rated.max_by_key(|(next_use, ..)| *next_use)?;
        slot.entry.take();
        Some(address)
    }
}
