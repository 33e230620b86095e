//! The pool of one kind of memory: its idle blocks, and its accounting.

use std::collections::{BTreeMap, VecDeque};
use std::ops::RangeInclusive;

use super::buffer::{Block, Space};
use crate::device::{DeviceError, DeviceId, Devices, Memory, Waiter};

/// The most page-locked memory that staging takes.
pub const STAGING_BYTES: usize = 64 << 20;
/// Any pool may hold this many bytes in idle blocks.
const IDLE_ALLOWANCE: usize = 64 << 20;
const MIN_CAPACITY: usize = 256;

pub struct Pool {
    pub space: Space,
    /// The idle blocks by capacity, in the order in which they were returned.
    idle: BTreeMap<usize, VecDeque<Block>>,
    pub idle_bytes: usize,
    /// The capacity of all the pool's blocks, now and at its peak.
    pub reserved: usize,
    pub peak_reserved: usize,
    /// The bytes of the pool's live tensors, now and at their peak.
    pub live: usize,
    pub peak: usize,
    /// `reserved` exceeds this only when nothing else can make room.
    pub soft_limit: usize,
    /// `live` never exceeds this.
    pub budget: usize,
    /// How many times the pool has been unable to grow.
    pub shortages: u64,
}

/// The capacities that suit a buffer: a range for reusing an idle block, and one value for allocating a new block.
pub struct Fit {
    pub idle: RangeInclusive<usize>,
    pub fresh: usize,
}

impl Pool {
    pub fn new(space: Space) -> Self {
        let soft_limit = if space == Space::Staging { STAGING_BYTES } else { usize::MAX };
        let (idle, idle_bytes, reserved, peak_reserved, live, peak, shortages) = Default::default();
        Self { space, idle, idle_bytes, reserved, peak_reserved, live, peak, soft_limit, budget: usize::MAX, shortages }
    }

    pub fn fit(&self, bytes: usize) -> Option<Fit> {
        let (exact, doubling) = (bytes.checked_next_multiple_of(MIN_CAPACITY)?, bytes.checked_next_power_of_two()?);
        // There are eight size classes between powers of two, so that a tensor that grows a little can reuse its old
        // block.
        let rounded = exact.checked_next_multiple_of((doubling / 16).max(1))?;
        Some(match self.space {
            Space::Staging => Fit { idle: exact.max(doubling)..=exact.max(doubling), fresh: exact.max(doubling) },
            Space::Device(DeviceId::Cuda(_)) => {
                let is_tight = self.reserved.saturating_add(rounded) > self.soft_limit / 2;
                Fit { idle: exact..=rounded.saturating_add(rounded / 8), fresh: if is_tight { exact } else { rounded } }
            }
            _ => Fit { idle: rounded..=rounded.saturating_mul(2), fresh: rounded },
        })
    }

    pub fn put_back(&mut self, block: Block) {
        self.idle_bytes += block.capacity;
        self.idle.entry(block.capacity).or_default().push_back(block);
    }

    /// Takes an idle block for which `writer` need not wait. If copies still use them and there are at least
    /// `in_flight`, it takes the oldest.
    pub fn take_ready(&mut self, devices: &Devices, writer: Waiter, fit: &Fit, in_flight: usize) -> Option<Block> {
        let block = self.idle.range_mut(fit.idle.clone()).find_map(|(_, blocks)| {
            // The block that was used last is the likeliest to be in a cache.
            if blocks.back()?.is_ready_for(devices, writer) {
                blocks.pop_back()
            } else if blocks.len() >= in_flight || blocks[0].is_ready_for(devices, writer) {
                blocks.pop_front()
            } else {
                None
            }
        })?;
        self.idle_bytes -= block.capacity;
        Some(block)
    }

    /// Takes the idle block whose last kernel is earliest, unless that kernel comes after `last_kernel`.
    pub fn take_earliest(&mut self, fit: &Fit, last_kernel: u64) -> Option<Block> {
        let blocks = self.idle.range(fit.idle.clone()).flat_map(|(_, blocks)| blocks.iter().enumerate());
        let (position, earliest) = blocks.min_by_key(|(_, block)| block.last_kernel.get())?;
        let capacity = (earliest.last_kernel.get() <= last_kernel).then_some(earliest.capacity)?;
        self.idle_bytes -= capacity;
        self.idle.get_mut(&capacity)?.remove(position)
    }

    /// Allocates a new block, if that stays within the soft limit.
    pub fn grow(&mut self, devices: &mut Devices, fit: &Fit) -> Result<Option<Block>, DeviceError> {
        if self.idle_bytes > self.idle_allowance() {
            self.release(devices, |_| true)?;
        }
        let wanted = self.reserved.saturating_add(fit.fresh);
        if wanted > self.soft_limit {
            return Ok(None);
        }
        match self.allocate_block(devices, fit.fresh) {
            Err(DeviceError::OutOfMemory) => {
                self.soft_limit = wanted - 1;
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// As [`Self::grow`], after releasing every idle block.
    pub fn trim_and_grow(&mut self, devices: &mut Devices, fit: &Fit) -> Result<Option<Block>, DeviceError> {
        self.release(devices, |_| true)?;
        self.grow(devices, fit)
    }

    /// Allocates a new block regardless of the soft limit.
    pub fn allocate_block(&mut self, devices: &mut Devices, capacity: usize) -> Result<Block, DeviceError> {
        let (allocator, address) = match self.space {
            Space::Device(device) => (device, devices[device].allocate(Memory::Own, capacity)?),
            // A system may refuse to lock pages for many reasons, and tl can do without.
            Space::Pinned | Space::Staging => {
                let pinner = devices.pinner();
                (pinner, devices[pinner].allocate(Memory::Pinned, capacity).or(Err(DeviceError::OutOfMemory))?)
            }
        };
        self.reserved += capacity;
        self.peak_reserved = self.peak_reserved.max(self.reserved);
        Ok(Block { allocator, address, capacity, last_kernel: Default::default(), pending_copies: Default::default() })
    }

    fn idle_allowance(&self) -> usize {
        match self.space {
            // A GPU gets a larger allowance, because uploads rotate through several blocks.
            Space::Device(DeviceId::Cuda(_)) => 4 * IDLE_ALLOWANCE + 2 * self.peak,
            _ => IDLE_ALLOWANCE + self.peak,
        }
    }

    /// Gives the chosen idle blocks back to the system.
    pub fn release(&mut self, devices: &mut Devices, is_chosen: impl Fn(&Block) -> bool) -> Result<(), DeviceError> {
        for block in self.idle.values().flatten().filter(|block| is_chosen(block)) {
            block.wait_for_users(devices, Waiter::Host)?;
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
