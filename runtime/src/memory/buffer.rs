//! Buffers: the memory of one tensor, which goes back to its pool when the last holder drops it.

use std::cell::RefCell;
use std::rc::Rc;

use crate::device::{Address, DeviceId, Event, Stream};
use crate::host::SharedBytes;

/// What a buffer is for, which says where it is and who writes it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Written by the device's kernels.
    Compute(DeviceId),
    /// Written by the GPU's upload stream. These have a pool of their own, so that an upload never waits for the
    /// kernels that were queued last, just because they were the last to use a buffer.
    Upload(DeviceId),
    /// Page-locked.
    Staging,
}

impl Purpose {
    /// The device whose memory it counts towards. Page-locked memory is counted apart.
    pub fn device(self) -> Option<DeviceId> {
        match self {
            Self::Compute(device) | Self::Upload(device) => Some(device),
            Self::Staging => None,
        }
    }
}

pub struct Buffer {
    pub(super) storage: Storage,
    pub purpose: Purpose,
    pub bytes: usize,
    pub(super) dropped: DropBox,
}

pub(super) enum Storage {
    Pooled(Block),
    /// Read-only bytes of the host's: a mapped file or a constant.
    Borrowed(SharedBytes),
    Empty,
}

/// Memory that a device has allocated.
pub(super) struct Block {
    pub allocator: DeviceId,
    pub address: Address,
    pub capacity: usize,
    /// Queued work that uses the block, and that whoever writes to it next must wait for.
    pub guards: RefCell<Vec<Guard>>,
}

#[derive(Clone)]
pub struct Guard {
    pub device: DeviceId,
    pub stream: Stream,
    pub event: Event,
}

/// Where dropped buffers wait for the pools, since dropping one cannot reach the devices.
pub(super) type DropBox = Rc<RefCell<Vec<(Purpose, usize, Storage)>>>;

impl Buffer {
    pub fn address(&self) -> Address {
        match &self.storage {
            Storage::Pooled(block) => block.address,
            Storage::Borrowed(bytes) => bytes.as_ptr().expose_provenance() as Address,
            // Never read, but a pointer must not be null.
            Storage::Empty => 64,
        }
    }

    /// Whether a kernel may write to it, which nobody else would see.
    pub fn is_writable(self: &Rc<Self>) -> bool {
        Rc::strong_count(self) == 1 && !matches!(self.storage, Storage::Borrowed(_))
    }

    pub fn mapped_file(&self) -> Option<&SharedBytes> {
        match &self.storage {
            Storage::Borrowed(bytes) if bytes.is_mapped() => Some(bytes),
            _ => None,
        }
    }

    /// Notes that queued work uses the buffer until the guard's event.
    pub fn guard(&self, guard: Guard) {
        if let Storage::Pooled(block) = &self.storage {
            block.guard(guard);
        }
    }

    /// The contents of a buffer in the host's memory, whose copies the host has waited for.
    pub fn contents(self: &Rc<Self>) -> SharedBytes {
        assert!(self.purpose.device().is_none_or(|device| device == DeviceId::Cpu), "the host cannot read a GPU");
        SharedBytes::new(Rc::new(OnHost(self.clone())))
    }
}

impl Block {
    pub fn guard(&self, guard: Guard) {
        let mut guards = self.guards.borrow_mut();
        // A later event on the same stream implies the earlier one.
        guards.retain(|earlier| (earlier.device, earlier.stream) != (guard.device, guard.stream));
        guards.push(guard);
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        let storage = std::mem::replace(&mut self.storage, Storage::Empty);
        self.dropped.borrow_mut().push((self.purpose, self.bytes, storage));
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
