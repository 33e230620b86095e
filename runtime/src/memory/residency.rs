//! Shelves: places on a GPU for copies of the CPU's tensors, which are cleared when memory runs short.
//!
//! The copy that is needed last goes first. Clearing the one that was used least recently would, in a cycle of layers,
//! always clear the one that is needed next.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

use smallvec::SmallVec;

use super::buffer::{Block, Buffer};
use crate::device::{Address, DeviceId, Mark};

pub struct CacheSlot {
    pub gpu: DeviceId,
    /// How many times in a row it held something that was sent ahead in vain.
    pub wrong_guesses: Cell<u32>,
    /// With the time at which it is next needed.
    entry: RefCell<Option<(CacheEntry, u64)>>,
}

pub struct CacheEntry {
    pub buffer: Rc<Buffer>,
    /// The end of its upload.
    pub arrival: Rc<Mark>,
    pub keys: Keys,
}

/// The bits of the numbers that a tensor was computed from.
pub type Keys = SmallVec<[u64; 2]>;

#[derive(Default)]
pub struct ResidencyCache {
    all: Vec<Weak<CacheSlot>>,
    /// The time, counted in takings.
    now: u64,
}

impl ResidencyCache {
    pub fn add(&mut self, gpu: DeviceId) -> Rc<CacheSlot> {
        if self.all.len() == self.all.capacity() {
            self.all.retain(|slot| slot.strong_count() > 0);
            self.all.reserve(self.all.len());
        }
        let slot = Rc::new(CacheSlot { gpu, wrong_guesses: Cell::new(0), entry: RefCell::new(None) });
        self.all.push(Rc::downgrade(&slot));
        slot
    }

    pub fn take(&mut self, slot: &CacheSlot) -> Option<CacheEntry> {
        self.now += 1;
        slot.entry.take().map(|(entry, _)| entry)
    }

    /// `needed_in` is how many takings from now it is expected to be needed.
    pub fn put(&self, slot: &CacheSlot, entry: CacheEntry, needed_in: u64) {
        slot.entry.replace(Some((entry, self.now + needed_in)));
    }

    /// Clears the shelf that is needed last, of those whose block will do and is not in use. Gives the block's address.
    pub(super) fn evict(&self, gpu: DeviceId, will_do: impl Fn(&Block) -> bool) -> Option<Address> {
        let candidates = self.all.iter().filter_map(Weak::upgrade).filter(|slot| slot.gpu == gpu);
        let rated = candidates.filter_map(|slot| {
            let (needed, address) = slot.entry.borrow().as_ref().and_then(|(CacheEntry { buffer, .. }, needed)| {
                let block = buffer.block().filter(|block| Rc::strong_count(buffer) == 1 && will_do(block))?;
                Some((*needed, block.address))
            })?;
            // One that is overdue belongs to a loop that has ended, or to a branch that is not taken.
            Some((if needed < self.now { u64::MAX } else { needed }, address, slot))
        });
        let (_, address, slot) = rated.max_by_key(|(needed, ..)| *needed)?;
        slot.entry.take();
        Some(address)
    }
}
