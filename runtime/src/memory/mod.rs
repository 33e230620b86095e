//! Pools of memory, so that a steady loop asks the system for none, and the books of how much is in use.
//!
//! The host frees a buffer long before a GPU has run the work that uses it. Reuse on the same stream is safe by the
//! stream's order. Every other use leaves a [`Guard`] on the block, which its next writer waits for.

mod buffer;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use buffer::{Block, DropBox, Storage};
pub use buffer::{Buffer, Guard, Purpose};

use crate::device::{DeviceError, DeviceId, Memory, Stream};
use crate::devices::Devices;
use crate::host::SharedBytes;

/// What a pool may hold idle without being asked why.
const IDLE_ALLOWANCE: usize = 64 << 20;
/// How many staging buffers of a size may be in flight before the host waits for the oldest.
const STAGING_IN_FLIGHT: usize = 4;

#[derive(Default)]
pub struct Pools {
    pools: Vec<Pool>,
    accounts: Vec<Account>,
    dropped: DropBox,
}

struct Pool {
    purpose: Purpose,
    /// By capacity, oldest first.
    idle: BTreeMap<usize, VecDeque<Block>>,
    idle_bytes: usize,
}

/// The bytes of the tensors on one device, or in page-locked memory.
struct Account {
    device: Option<DeviceId>,
    live: usize,
    peak: usize,
}

/// Rounds up to one of eight sizes in each doubling, so that a tensor that grows a little finds its old block.
fn capacity_for(bytes: usize) -> Option<usize> {
    bytes.checked_next_multiple_of((bytes.checked_next_power_of_two()? / 16).max(256))
}

impl Pools {
    /// A buffer that its first writer, by `purpose`, may write to at once.
    pub fn allocate(
        &mut self,
        devices: &mut Devices,
        purpose: Purpose,
        bytes: usize,
    ) -> Result<Rc<Buffer>, DeviceError> {
        self.collect_dropped(devices)?;
        if bytes == 0 {
            return Ok(self.book(purpose, bytes, Storage::Empty));
        }
        let capacity = capacity_for(bytes).ok_or(DeviceError::OutOfMemory)?;
        let block = match self.pool(purpose).take(devices, capacity)? {
            Some(block) => block,
            None => self.fresh_block(devices, purpose, capacity)?,
        };
        order_writer(devices, purpose, &block)?;
        Ok(self.book(purpose, bytes, Storage::Pooled(block)))
    }

    /// A buffer that reads the host's `bytes` where they are, and is counted as if it had been allocated.
    pub fn borrow(
        &mut self,
        devices: &mut Devices,
        purpose: Purpose,
        bytes: SharedBytes,
    ) -> Result<Rc<Buffer>, DeviceError> {
        self.collect_dropped(devices)?;
        Ok(self.book(purpose, bytes.len(), Storage::Borrowed(bytes)))
    }

    /// Makes `device`'s next kernels wait until they may write over `buffer`.
    pub fn prepare_to_overwrite(devices: &mut Devices, device: DeviceId, buffer: &Buffer) -> Result<(), DeviceError> {
        match &buffer.storage {
            Storage::Pooled(block) => order_writer(devices, Purpose::Compute(device), block),
            Storage::Borrowed(_) | Storage::Empty => Ok(()),
        }
    }

    /// The most bytes that were in use at once on each device, and under `None` in page-locked memory.
    pub fn peaks(&self) -> impl Iterator<Item = (Option<DeviceId>, usize)> {
        self.accounts.iter().map(|account| (account.device, account.peak))
    }

    /// Gives every idle block back to its device.
    pub fn release_idle(&mut self, devices: &mut Devices) -> Result<(), DeviceError> {
        self.collect_dropped(devices)?;
        self.pools.iter_mut().try_for_each(|pool| pool.release(devices))
    }

    fn book(&mut self, purpose: Purpose, bytes: usize, storage: Storage) -> Rc<Buffer> {
        let account = self.account(purpose);
        account.live += bytes;
        account.peak = account.peak.max(account.live);
        Rc::new(Buffer { storage, purpose, bytes, dropped: self.dropped.clone() })
    }

    fn collect_dropped(&mut self, devices: &mut Devices) -> Result<(), DeviceError> {
        loop {
            let Some((purpose, bytes, storage)) = self.dropped.borrow_mut().pop() else { return Ok(()) };
            self.account(purpose).live -= bytes;
            let Storage::Pooled(block) = storage else { continue };
            if let Purpose::Upload(device) = purpose {
                let stream = Stream::Compute;
                block.guard(Guard { device, stream, event: devices[device].record(stream)? });
            }
            let pool = self.pool(purpose);
            pool.idle_bytes += block.capacity;
            pool.idle.entry(block.capacity).or_default().push_back(block);
        }
    }

    fn fresh_block(&mut self, devices: &mut Devices, purpose: Purpose, capacity: usize) -> Result<Block, DeviceError> {
        // Page-locked memory is taken from the whole system, so its pool has no allowance beyond the fixed one.
        let earned = if purpose == Purpose::Staging { 0 } else { self.account(purpose).peak };
        let pool = self.pool(purpose);
        if pool.idle_bytes > IDLE_ALLOWANCE + earned {
            pool.release(devices)?;
        }
        let allocator = purpose.device().unwrap_or_else(|| devices.pinner());
        let address = match devices[allocator].allocate(memory_for(purpose), capacity) {
            Err(DeviceError::OutOfMemory) => {
                self.release_idle(devices)?;
                devices[allocator].allocate(memory_for(purpose), capacity)?
            }
            other => other?,
        };
        Ok(Block { allocator, address, capacity, guards: Default::default() })
    }

    fn pool(&mut self, purpose: Purpose) -> &mut Pool {
        let new = || Pool { purpose, idle: BTreeMap::new(), idle_bytes: 0 };
        find_or_add(&mut self.pools, |pool| pool.purpose == purpose, new)
    }

    fn account(&mut self, purpose: Purpose) -> &mut Account {
        let device = purpose.device();
        find_or_add(&mut self.accounts, |account| account.device == device, || Account { device, live: 0, peak: 0 })
    }
}

impl Pool {
    /// The best idle block that is at most twice as large as is needed.
    fn take(&mut self, devices: &mut Devices, capacity: usize) -> Result<Option<Block>, DeviceError> {
        for (_, blocks) in self.idle.range_mut(capacity..=capacity.saturating_mul(2)) {
            let block = match (self.purpose, blocks.front()) {
                (_, None) => continue,
                // The block that was used last is the likeliest to be in a cache.
                (Purpose::Compute(_), _) => blocks.pop_back(),
                (Purpose::Upload(_), _) => blocks.pop_front(),
                (Purpose::Staging, Some(oldest)) => {
                    if blocks.len() < STAGING_IN_FLIGHT && !is_unguarded(devices, oldest)? {
                        continue;
                    }
                    blocks.pop_front()
                }
            };
            self.idle_bytes -= block.as_ref().map_or(0, |block| block.capacity);
            return Ok(block);
        }
        Ok(None)
    }

    fn release(&mut self, devices: &mut Devices) -> Result<(), DeviceError> {
        if let Some(device) = self.purpose.device().filter(|_| self.idle_bytes > 0) {
            devices[device].finish()?;
        }
        self.idle_bytes = 0;
        for block in std::mem::take(&mut self.idle).into_values().flatten() {
            order_writer(devices, Purpose::Staging, &block)?;
            // SAFETY: this device allocated the block so, no buffer holds it, and the host has waited for its users.
            unsafe { devices[block.allocator].release(memory_for(self.purpose), block.address, block.capacity) };
        }
        Ok(())
    }
}

fn memory_for(purpose: Purpose) -> Memory {
    if purpose == Purpose::Staging { Memory::Pinned } else { Memory::Own }
}

fn is_unguarded(devices: &mut Devices, block: &Block) -> Result<bool, DeviceError> {
    for guard in block.guards.borrow().iter() {
        if !devices[guard.device].has_happened(&guard.event)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Makes whoever writes buffers of this purpose wait for the block's guards.
fn order_writer(devices: &mut Devices, purpose: Purpose, block: &Block) -> Result<(), DeviceError> {
    block.guards.take().iter().try_for_each(|Guard { device, event, .. }| match purpose {
        Purpose::Staging | Purpose::Compute(DeviceId::Cpu) => devices[*device].synchronize(event),
        Purpose::Compute(_) => devices[*device].wait(Stream::Compute, event),
        Purpose::Upload(_) => devices[*device].wait(Stream::Upload, event),
    })
}

fn find_or_add<T>(items: &mut Vec<T>, is_wanted: impl Fn(&T) -> bool, new: impl FnOnce() -> T) -> &mut T {
    let position = items.iter().position(is_wanted).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[position]
}

#[cfg(test)]
mod tests {
    use super::*;

    const ON_CPU: Purpose = Purpose::Compute(DeviceId::Cpu);

    #[test]
    fn a_dropped_buffer_is_used_again_and_a_held_one_is_not() {
        let (mut pools, mut devices) = (Pools::default(), Devices::new(1));
        let held = pools.allocate(&mut devices, ON_CPU, 1000).unwrap();
        let dropped = pools.allocate(&mut devices, ON_CPU, 1000).unwrap().address();
        assert_ne!(dropped, held.address());
        assert_eq!(pools.allocate(&mut devices, ON_CPU, 990).unwrap().address(), dropped);
        assert_eq!(pools.peaks().collect::<Vec<_>>(), [(Some(DeviceId::Cpu), 2000)]);
    }

    #[test]
    fn a_tensor_that_keeps_growing_does_not_fill_the_pool() {
        let (mut pools, mut devices) = (Pools::default(), Devices::new(1));
        let largest = 256 << 20;
        for bytes in (1 << 20..=largest).step_by(1 << 20) {
            pools.allocate(&mut devices, ON_CPU, bytes).unwrap();
            assert!(pools.pool(ON_CPU).idle_bytes <= IDLE_ALLOWANCE + largest);
        }
    }

    #[test]
    fn an_impossible_size_is_an_error() {
        let (mut pools, mut devices) = (Pools::default(), Devices::new(1));
        for bytes in [1 << 60, usize::MAX] {
            assert!(matches!(pools.allocate(&mut devices, ON_CPU, bytes), Err(DeviceError::OutOfMemory)));
        }
    }
}
