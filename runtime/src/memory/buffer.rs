//! Buffers: the memory of one tensor, which goes back to its pool when the last holder drops it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use super::returns::{Returned, Returns};
use crate::device::{Address, DeviceError, DeviceId, Devices, Memory, SyncPoint, Waiter};
use crate::value::SharedBytes;

/// A kind of memory. Each has a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Device(DeviceId),
    /// Page-locked memory for pinned tensors.
    Pinned,
    /// Page-locked memory for data on its way to or from a GPU.
    Staging,
}

pub struct Buffer {
    pub(super) storage: Storage,
    pub space: Space,
    pub bytes: usize,
    /// Where its block goes when the buffer is dropped. `None` if no machine owns the buffer.
    pub(super) returns: Option<Rc<Returns>>,
}

pub(super) enum Storage {
    Pooled(Block),
    /// Read-only host bytes: a mapped file or a constant. An emulated GPU reads a mapped file in place. For its
    /// accounting it still holds the block that a real GPU would have filled, but never touches it.
    Borrowed(SharedBytes, Option<Block>),
    /// Read-only GPU memory at this address, which its owner keeps allocated.
    External {
        address: Address,
        _owner: Rc<dyn Any>,
    },
    /// The bytes of another buffer from this offset on.
    Part(Rc<Buffer>, usize),
    Empty,
    /// What a dry run has for a file's data or an argument. Nothing reads it.
    Placeholder,
}

/// Memory that a device has allocated.
pub(super) struct Block {
    pub allocator: DeviceId,
    pub address: Address,
    pub capacity: usize,
    /// The number of the last GPU kernel that uses it, or 0.
    pub last_kernel: Cell<u64>,
    /// The points at which the queued copies that use this block end.
    pub pending_copies: RefCell<Vec<Rc<SyncPoint>>>,
}

impl Buffer {
    /// Wraps a caller's bytes. They are never written to, and count towards no pool.
    pub fn of_host_bytes(bytes: SharedBytes) -> Rc<Self> {
        let space = Space::Device(DeviceId::Cpu);
        Rc::new(Self { space, bytes: bytes.len(), storage: Storage::Borrowed(bytes, None), returns: None })
    }

    /// As [`Self::of_host_bytes`], on a GPU.
    ///
    /// # Safety
    /// The `bytes` bytes at `address` are that GPU's memory, and stay allocated and unchanged while `owner` lives.
    pub unsafe fn of_gpu_memory(gpu: DeviceId, address: Address, bytes: usize, owner: Rc<dyn Any>) -> Rc<Self> {
        let storage = if bytes == 0 { Storage::Empty } else { Storage::External { address, _owner: owner } };
        Rc::new(Self { storage, space: Space::Device(gpu), bytes, returns: None })
    }

    pub fn device(&self) -> DeviceId {
        match self.space {
            Space::Device(device) => device,
            Space::Pinned | Space::Staging => DeviceId::Cpu,
        }
    }

    pub fn address(&self) -> Address {
        match &self.storage {
            Storage::Pooled(block) => block.address,
            Storage::Borrowed(bytes, _) => bytes.as_ptr().expose_provenance() as Address,
            Storage::External { address, .. } => *address,
            Storage::Part(whole, offset) => whole.address() + *offset as Address,
            // Never read, but a pointer must not be null.
            Storage::Empty | Storage::Placeholder => 64,
        }
    }

    /// Whether a kernel may write to the buffer: it is pooled, and has no other holder that would see the change.
    pub fn is_writable(self: &Rc<Self>) -> bool {
        Rc::strong_count(self) == 1 && !self.is_read_only()
    }

    pub fn is_read_only(&self) -> bool {
        !matches!(self.storage, Storage::Pooled(_) | Storage::Empty)
    }

    /// Whether it is GPU memory of the caller's, which an emulated GPU cannot read.
    pub fn is_external(self: &Rc<Self>) -> bool {
        matches!(self.whole().storage, Storage::External { .. })
    }

    pub fn is_pinned(&self) -> bool {
        matches!(self.space, Space::Pinned | Space::Staging)
    }

    pub fn mapped_file(&self) -> Option<SharedBytes> {
        match &self.storage {
            Storage::Borrowed(bytes, _) if bytes.is_mapped() => Some(bytes.clone()),
            Storage::Part(whole, offset) => whole.mapped_file()?.slice(*offset..offset + self.bytes),
            _ => None,
        }
    }

    /// A read-only buffer of some of these bytes, or `None` if `range` goes beyond them.
    pub fn part(self: &Rc<Self>, range: Range<usize>) -> Option<Rc<Self>> {
        let storage = match range.len() {
            0 => Storage::Empty,
            _ => (range.end <= self.bytes).then(|| Storage::Part(self.clone(), range.start))?,
        };
        Some(Rc::new(Self { storage, space: self.space, bytes: range.len(), returns: self.returns.clone() }))
    }

    /// The buffer that it is a part of, or else itself.
    pub fn whole(self: &Rc<Self>) -> &Rc<Self> {
        if let Storage::Part(whole, _) = &self.storage { whole.whole() } else { self }
    }

    pub(super) fn block(&self) -> Option<&Block> {
        match &self.storage {
            Storage::Pooled(block) => Some(block),
            Storage::Borrowed(_, block) => block.as_ref(),
            Storage::Part(whole, _) => whole.block(),
            Storage::External { .. } | Storage::Empty | Storage::Placeholder => None,
        }
    }

    /// Notes that a queued copy uses the buffer until `point`.
    pub fn use_in_copy(&self, point: &Rc<SyncPoint>) {
        if let Some(block) = self.block() {
            let mut pending_copies = block.pending_copies.borrow_mut();
            // A later point in the same stream implies the earlier one.
            pending_copies.retain(|earlier| earlier.stream != point.stream);
            pending_copies.push(point.clone());
        }
    }

    /// Notes that its GPU's kernel of this number uses the buffer.
    pub fn use_in_kernel(&self, kernel: u64) {
        if let Some(block) = self.block() {
            block.last_kernel.set(kernel);
        }
    }

    /// Makes `writer` wait until it may write over the buffer.
    pub fn prepare_to_overwrite(&self, devices: &mut Devices, writer: Waiter) -> Result<(), DeviceError> {
        self.block().map_or(Ok(()), |block| block.wait_for_users(devices, writer))
    }

    /// The contents of a buffer in the host's memory, whose copies the host has waited for.
    pub fn contents(self: &Rc<Self>) -> SharedBytes {
        assert!(self.device() == DeviceId::Cpu, "the host cannot read a GPU");
        SharedBytes::new(Rc::new(OnHost(self.clone())))
    }
}

impl Block {
    /// Gives the block back to the device that allocated it.
    ///
    /// # Safety
    /// The block is from this space of these devices, and the host has waited for all the work that uses it.
    pub unsafe fn release(self, devices: &mut Devices, space: Space) {
        let memory = if matches!(space, Space::Device(_)) { Memory::Own } else { Memory::Pinned };
        // SAFETY: as the caller promises, and no buffer holds a block that is passed by value.
        unsafe { devices[self.allocator].release(memory, self.address, self.capacity) };
    }

    /// Whether `writer` could write to the block without waiting for a copy.
    pub fn is_ready_for(&self, devices: &Devices, writer: Waiter) -> bool {
        self.pending_copies.borrow().iter().all(|point| devices.is_past(writer, point))
    }

    pub fn wait_for_users(&self, devices: &mut Devices, writer: Waiter) -> Result<(), DeviceError> {
        let mut pending_copies = self.pending_copies.borrow_mut();
        pending_copies.iter().try_for_each(|point| devices.wait(writer, point))?;
        // Only the copies that the host has waited for are forgotten, since this writer may never write and the next
        // one must then wait for the rest.
        pending_copies.retain(|point| !devices.is_past(Waiter::Host, point));
        match self.last_kernel.get() {
            0 => Ok(()),
            kernel => devices.wait_for_kernel(writer, self.allocator, kernel),
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let block = match std::mem::replace(&mut self.storage, Storage::Empty) {
            Storage::Pooled(block) => Some(block),
            Storage::Borrowed(_, block) => block,
            Storage::Placeholder => None,
            Storage::External { .. } | Storage::Part(..) | Storage::Empty => return,
        };
        if let Some(returns) = &self.returns {
            returns.push(Returned { space: self.space, bytes: self.bytes, block });
        }
    }
}

struct OnHost(Rc<Buffer>);

impl AsRef<[u8]> for OnHost {
    fn as_ref(&self) -> &[u8] {
        let start = std::ptr::with_exposed_provenance(self.0.address() as usize);
        // SAFETY: the buffer is in host memory and its maker filled it. Holding it keeps it allocated and not writable.
        unsafe { std::slice::from_raw_parts(start, self.0.bytes) }
    }
}
