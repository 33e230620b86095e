//! The blocks of one kind of memory: those that lie idle, and the books of all.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::buffer::{Block, Space};
use crate::device::{Actor, DeviceError, DeviceId, Devices, Memory};

/// The most page-locked memory that staging takes.
pub const STAGING_BYTES: usize = 64 << 20;
/// What any pool may hold idle.
const IDLE_ALLOWANCE: usize = 64 << 20;
const MIN_CAPACITY: usize = 256;

pub struct Pool {
    pub space: Space,
    /// By capacity, in the order in which they came back.
    idle: BTreeMap<usize, VecDeque<Block>>,
    pub idle_bytes: usize,
    /// The capacity of all its blocks, and the most that this has been.
    pub reserved: usize,
    pub most_reserved: usize,
    /// The bytes of the tensors in it, and the most that these have been.
    pub live: usize,
    pub peak: usize,
    /// Its blocks go beyond this only when nothing else can make room.
    pub room: usize,
    /// Its tensors never go beyond this.
    pub budget: usize,
    /// How often it has had no room to grow.
    pub shortages: u64,
}

/// The capacities that will do for a buffer.
pub struct Fit {
    pub idle: RangeInclusive<usize>,
    pub fresh: usize,
}

impl Pool {
    pub fn new(space: Space) -> Self {
        let room = if space == Space::Staging { STAGING_BYTES } else { usize::MAX };
        let (idle, idle_bytes, reserved, most_reserved, live, peak, shortages) = Default::default();
        Self { space, idle, idle_bytes, reserved, most_reserved, live, peak, room, budget: usize::MAX, shortages }
    }

    pub fn fit(&self, bytes: usize) -> Option<Fit> {
        let (exact, doubling) = (bytes.checked_next_multiple_of(MIN_CAPACITY)?, bytes.checked_next_power_of_two()?);
        // One of eight sizes in each doubling, so that a tensor that grows a little finds its old block.
        let rounded = exact.checked_next_multiple_of((doubling / 16).max(1))?;
        Some(match self.space {
            Space::Staging => Fit { idle: exact.max(doubling)..=exact.max(doubling), fresh: exact.max(doubling) },
            Space::Device(DeviceId::Cuda(_)) => {
                let is_tight = self.reserved.saturating_add(rounded) > self.room / 2;
                Fit { idle: exact..=rounded.saturating_add(rounded / 8), fresh: if is_tight { exact } else { rounded } }
            }
            _ => Fit { idle: rounded..=rounded.saturating_mul(2), fresh: rounded },
        })
    }

    pub fn put_back(&mut self, block: Block) {
        self.idle_bytes += block.capacity;
        self.idle.entry(block.capacity).or_default().push_back(block);
    }

    /// An idle block for which `writer` need not wait, or else the oldest of `in_flight` that copies still use.
    pub fn take_unguarded(&mut self, devices: &Devices, writer: Actor, fit: &Fit, in_flight: usize) -> Option<Block> {
        let block = self.idle.range_mut(fit.idle.clone()).find_map(|(_, blocks)| {
            // The block that was used last is the likeliest to be in a cache.
            if blocks.back()?.is_unguarded(devices, writer) {
                blocks.pop_back()
            } else if blocks.len() >= in_flight || blocks[0].is_unguarded(devices, writer) {
                blocks.pop_front()
            } else {
                None
            }
        })?;
        self.idle_bytes -= block.capacity;
        Some(block)
    }

    /// The idle block that kernels stop using first, unless any after the one numbered `last_kernel` uses it.
    pub fn take_earliest(&mut self, fit: &Fit, last_kernel: u64) -> Option<Block> {
        let blocks = self.idle.range(fit.idle.clone()).flat_map(|(_, blocks)| blocks.iter().enumerate());
        let (position, earliest) = blocks.min_by_key(|(_, block)| block.last_kernel.get())?;
        let capacity = (earliest.last_kernel.get() <= last_kernel).then_some(earliest.capacity)?;
        self.idle_bytes -= capacity;
        self.idle.get_mut(&capacity)?.remove(position)
    }

    /// A new block, if there is room for it.
    pub fn grow(&mut self, devices: &mut Devices, fit: &Fit) -> Result<Option<Block>, DeviceError> {
        if self.idle_bytes > self.idle_allowance() {
            self.release(devices, |_| true)?;
        }
        let wanted = self.reserved.saturating_add(fit.fresh);
        if wanted > self.room {
            return Ok(None);
        }
        match self.force(devices, fit.fresh) {
            Err(DeviceError::OutOfMemory) => {
                self.room = wanted - 1;
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// As [`Self::grow`], after giving back all that is idle.
    pub fn grow_anew(&mut self, devices: &mut Devices, fit: &Fit) -> Result<Option<Block>, DeviceError> {
        self.release(devices, |_| true)?;
        self.grow(devices, fit)
    }

    /// A new block, if the system will give one.
    pub fn force(&mut self, devices: &mut Devices, capacity: usize) -> Result<Block, DeviceError> {
        let (allocator, address) = match self.space {
            Space::Device(device) => (device, devices[device].allocate(Memory::Own, capacity)?),
            // A system may refuse to lock pages for many reasons, and tl can do without.
            Space::Pinned | Space::Staging => {
                let pinner = devices.pinner();
                (pinner, devices[pinner].allocate(Memory::Pinned, capacity).or(Err(DeviceError::OutOfMemory))?)
            }
        };
        self.reserved += capacity;
        self.most_reserved = self.most_reserved.max(self.reserved);
        Ok(Block { allocator, address, capacity, last_kernel: Default::default(), guards: Default::default() })
    }

    fn idle_allowance(&self) -> usize {
        match self.space {
            // Uploads take turns with several blocks.
            Space::Device(DeviceId::Cuda(_)) => 4 * IDLE_ALLOWANCE + 2 * self.peak,
            _ => IDLE_ALLOWANCE + self.peak,
        }
    }

    /// Gives the chosen idle blocks back to the system.
    pub fn release(&mut self, devices: &mut Devices, is_chosen: impl Fn(&Block) -> bool) -> Result<(), DeviceError> {
        for block in self.idle.values().flatten().filter(|block| is_chosen(block)) {
            block.wait_for_users(devices, Actor::Host)?;
        }
        for block in std::mem::take(&mut self.idle).into_values().flatten() {
            self.idle_bytes -= block.capacity;
            if is_chosen(&block) {
                self.reserved -= block.capacity;
                // SAFETY: the block is this pool's, and the host has just waited for its users.
                unsafe { block.release(devices, self.space) };
            } else {
                self.put_back(block);
            }
        }
        Ok(())
    }
}
