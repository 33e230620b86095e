//! Memory pools, which let a steady loop run without asking the system for memory, and eviction when a pool is full.
//!
//! The host frees a buffer long before a GPU has run the work that uses it. So each block remembers its last kernel and
//! its copies, and its next writer waits for them.

mod buffer;
mod bytes;
mod host_limit;
mod pool;
mod residency;
mod returns;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use buffer::{Block, Storage};
pub use buffer::{Buffer, Space};
pub use bytes::readable_bytes;
pub(crate) use host_limit::MemoryCheck;
pub use pool::STAGING_BYTES;
use pool::{Fit, Pool};
pub use residency::{CacheEntry, CacheSlot, Keys, ResidencyCache};
use returns::{Returned, Returns};

use crate::device::{Address, DeviceError, DeviceId, Stream};
use crate::device::{CHECKPOINTS, Devices, StreamId, Waiter};
use crate::value::SharedBytes;

/// Uploads up to this size rotate through several blocks. Larger ones are double-buffered.
const SMALL_UPLOAD: usize = 64 << 20;

/// What a buffer is for, which says where it is and who writes it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The device's kernels write it.
    Compute(DeviceId),
    /// The GPU's upload stream writes it.
    Upload(DeviceId),
    /// A tensor that lives in page-locked memory.
    Pinned,
    Staging,
}

impl Purpose {
    pub fn space(self) -> Space {
        match self {
            Self::Compute(device) | Self::Upload(device) => Space::Device(device),
            Self::Pinned => Space::Pinned,
            Self::Staging => Space::Staging,
        }
    }

    pub fn writer(self) -> Waiter {
        match self {
            Self::Compute(DeviceId::Cpu) | Self::Pinned | Self::Staging => Waiter::Host,
            Self::Compute(gpu) => Waiter::Stream(StreamId(gpu, Stream::Compute)),
            Self::Upload(gpu) => Waiter::Stream(StreamId(gpu, Stream::Upload)),
        }
    }
}

#[derive(Default)]
pub struct Pools {
    pools: Vec<Pool>,
    pub cache: ResidencyCache,
    returns: Rc<Returns>,
    /// Whether an allocation goes ahead when nothing is left to evict. A dry run's does, to find the peak.
    pub may_exceed_budget: bool,
}

impl Pools {
    /// Allocates a buffer that its first writer, which `purpose` names, may write to at once.
    pub fn allocate(
        &mut self,
        devices: &mut Devices,
        purpose: Purpose,
        bytes: usize,
    ) -> Result<Rc<Buffer>, DeviceError> {
        let storage = self.block(devices, purpose, bytes)?.map_or(Storage::Empty, Storage::Pooled);
        Ok(self.new_buffer(purpose.space(), bytes, storage))
    }

    /// A buffer that reads the host's `bytes` where they are, and is counted as if it had been allocated.
    pub fn borrow(&mut self, bytes: SharedBytes) -> Rc<Buffer> {
        self.collect_dropped();
        self.new_buffer(Space::Device(DeviceId::Cpu), bytes.len(), Storage::Borrowed(bytes, None))
    }

    /// As [`Self::borrow`], for an emulated `gpu`, whose accounting must match that of a real upload.
    pub fn borrow_as_upload(
        &mut self,
        devices: &mut Devices,
        gpu: DeviceId,
        bytes: SharedBytes,
    ) -> Result<Rc<Buffer>, DeviceError> {
        let block = self.block(devices, Purpose::Upload(gpu), bytes.len())?;
        Ok(self.new_buffer(Space::Device(gpu), bytes.len(), Storage::Borrowed(bytes, block)))
    }

    /// A read-only buffer of a dry run, which is counted but has no memory.
    pub fn placeholder(&mut self, device: DeviceId, bytes: usize) -> Rc<Buffer> {
        self.collect_dropped();
        self.new_buffer(Space::Device(device), bytes, Storage::Placeholder)
    }

    /// Limits a GPU's tensors to `budget` bytes. Its pool grows by more than `free` bytes only when reuse and eviction
    /// cannot make room.
    pub fn limit(&mut self, gpu: DeviceId, budget: usize, free: usize) {
        let pool = self.pool(Space::Device(gpu));
        (pool.budget, pool.soft_limit, pool.shortages) = (budget, budget.min(pool.reserved.saturating_add(free)), 0);
    }

    /// The total capacity of a space's blocks, and the capacity of the blocks that are in use.
    pub fn reserved_and_in_use(&mut self, space: Space) -> (usize, usize) {
        self.collect_dropped();
        let pool = self.pool(space);
        (pool.reserved, pool.reserved - pool.idle_bytes)
    }

    /// The most bytes that each space's tensors took at once. All of staging's blocks count, since they stay locked.
    pub fn peaks(&self) -> impl Iterator<Item = (Space, usize)> {
        let peak = |pool: &Pool| if pool.space == Space::Staging { pool.peak_reserved } else { pool.peak };
        self.pools.iter().map(move |pool| (pool.space, peak(pool)))
    }

    /// Gives every idle block back to its device.
    pub fn release_idle(&mut self, devices: &mut Devices) -> Result<(), DeviceError> {
        self.collect_dropped();
        self.pools.iter_mut().try_for_each(|pool| pool.release(devices, |_| true))
    }

    /// Closes the pools when their machine is dropped. Buffers that outlive the machine keep its devices open.
    pub fn close(&mut self, mut devices: Devices) {
        // A GPU that has failed cannot take its memory back, and the call has already reported the failure.
        let _ = self.release_idle(&mut devices);
        self.returns.adopt(devices);
    }

    /// Whether `buffer` came from another machine's pools.
    pub fn is_foreign(&self, buffer: &Buffer) -> bool {
        buffer.returns.as_ref().is_some_and(|returns| !Rc::ptr_eq(returns, &self.returns))
    }

    fn block(&mut self, devices: &mut Devices, purpose: Purpose, bytes: usize) -> Result<Option<Block>, DeviceError> {
        self.collect_dropped();
        if bytes == 0 {
            return Ok(None);
        }
        let mut pool = self.pool(purpose.space());
        while pool.live.saturating_add(bytes) > pool.budget {
            let (is_evicted, may_exceed_budget) =
                (self.evict(purpose.space(), |_| true).is_some(), self.may_exceed_budget);
            pool = self.pool(purpose.space());
            match (is_evicted, may_exceed_budget) {
                (true, _) => {}
                (false, true) => break,
                (false, false) => return Err(DeviceError::OutOfMemory),
            }
        }
        let fit = pool.fit(bytes).ok_or(DeviceError::OutOfMemory)?;
        let idle = match purpose {
            // An upload must not wait for the latest kernels, since it is meant to overlap with them.
            Purpose::Upload(gpu) => {
                let age = if bytes <= SMALL_UPLOAD { CHECKPOINTS - 1 } else { 1 };
                pool.take_earliest(&fit, settled_kernels(devices, gpu, age))
            }
            // The last argument is the number of staging blocks in flight, which bounds how far the host runs ahead of
            // the copies.
            Purpose::Staging => pool.take_ready(devices, Waiter::Host, &fit, ((256 << 10) / bytes).clamp(3, 16)),
            _ => pool.take_ready(devices, purpose.writer(), &fit, 2),
        };
        let block = match idle.map_or_else(|| pool.grow(devices, &fit), |block| Ok(Some(block)))? {
            Some(block) => block,
            None => self.make_room(devices, purpose, &fit)?,
        };
        match block.wait_for_users(devices, purpose.writer()) {
            Ok(()) => Ok(Some(block)),
            Err(error) => {
                self.pool(purpose.space()).put_back(block);
                Err(error)
            }
        }
    }

    /// Finds a block when the pool cannot grow, by reuse, by eviction or at last by exceeding its soft limit.
    fn make_room(&mut self, devices: &mut Devices, purpose: Purpose, fit: &Fit) -> Result<Block, DeviceError> {
        let space = purpose.space();
        // Idle blocks must not take the room of tensors forever. But releasing them stalls a GPU, so it is tried with
        // exponential backoff.
        self.pool(space).shortages += 1;
        if self.pool(space).shortages.is_power_of_two()
            && let Some(block) = self.pool(space).trim_and_grow(devices, fit)?
        {
            return Ok(block);
        }
        let settled = if let Purpose::Upload(gpu) = purpose { Some(settled_kernels(devices, gpu, 1)) } else { None };
        if let Some(block) = settled.into_iter().chain([u64::MAX]).find_map(|last| self.reclaim(space, fit, last)) {
            return Ok(block);
        }
        while let Some(evicted) = self.evict(space, |_| true) {
            self.pool(space).release(devices, |block| block.address == evicted)?;
            if let Some(block) = self.pool(space).grow(devices, fit)? {
                return Ok(block);
            }
        }
        match self.pool(space).trim_and_grow(devices, fit)? {
            Some(block) => Ok(block),
            None if space == Space::Staging => Err(DeviceError::OutOfMemory),
            None => self.pool(space).allocate_block(devices, *fit.idle.start()),
        }
    }

    /// Takes a block that fits and that no kernel after `last_kernel` uses: an idle one, or else one evicted from the
    /// residency cache.
    fn reclaim(&mut self, space: Space, fit: &Fit, last_kernel: u64) -> Option<Block> {
        self.pool(space).take_earliest(fit, last_kernel).or_else(|| {
            self.evict(space, |block| fit.idle.contains(&block.capacity) && block.last_kernel.get() <= last_kernel)?;
            self.pool(space).take_earliest(fit, last_kernel)
        })
    }

    fn evict(&mut self, space: Space, is_suitable: impl Fn(&Block) -> bool) -> Option<Address> {
        let Space::Device(gpu) = space else { return None };
        self.cache.evict(gpu, is_suitable).inspect(|_| self.collect_dropped())
    }

    fn new_buffer(&mut self, space: Space, bytes: usize, storage: Storage) -> Rc<Buffer> {
        let pool = self.pool(space);
        pool.live += bytes;
        pool.peak = pool.peak.max(pool.live);
        Rc::new(Buffer { storage, space, bytes, returns: Some(self.returns.clone()) })
    }

    fn collect_dropped(&mut self) {
        while let Some(Returned { space, bytes, block }) = self.returns.pop() {
            let pool = self.pool(space);
            pool.live -= bytes;
            block.into_iter().for_each(|block| pool.put_back(block));
        }
    }

    fn pool(&mut self, space: Space) -> &mut Pool {
        let position = self.pools.iter().position(|pool| pool.space == space).unwrap_or_else(|| {
            self.pools.push(Pool::new(space));
            self.pools.len() - 1
        });
        &mut self.pools[position]
    }
}

/// How many of `gpu`'s kernels an upload can wait for, and still overlap with the kernels queued since the checkpoint
/// of this age.
fn settled_kernels(devices: &Devices, gpu: DeviceId, age: usize) -> u64 {
    devices.kernels_at_checkpoint(gpu, age).max(devices.kernels_before_upload(gpu))
}
