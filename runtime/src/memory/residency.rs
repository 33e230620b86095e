//! The residency cache: slots on a GPU for copies of the CPU's tensors, which are evicted when memory runs short.
//!
//! It uses Belady eviction: the entry whose next use is furthest away goes first. In a cycle of layers, evicting the
//! least recently used (LRU) entry would always evict the one that is needed next.

use std::cell::{Cell, RefCell};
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
        self.entry.borrow().iter().map(|(entry, _)| entry.buffer.clone()).collect()
    }
}

impl ResidencyCache {
    pub fn add(&mut self, gpu: DeviceId) -> Rc<CacheSlot> {
        if self.slots.len() == self.slots.capacity() {
            self.slots.retain(|slot| slot.strong_count() > 0);
            self.slots.reserve(self.slots.len());
        }
        let slot = Rc::new(CacheSlot { gpu, mispredictions: Cell::new(0), entry: RefCell::new(None) });
        self.slots.push(Rc::downgrade(&slot));
        slot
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
