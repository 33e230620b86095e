//! Page-locked memory: for the pieces of copies, and for the tensors that are asked to live there.

use std::io::{self, Write};
use std::ops::Range;
use std::rc::Rc;

use super::registers::Content;
use super::{Executor, RunError};
use crate::device::{Address, DeviceError, DeviceId, Stream};
use crate::machine::{Machine, Pinning};
use crate::memory::{Buffer, Purpose, STAGING_BYTES, Space, readable_bytes};
use crate::plan::{PIECE_BYTES, Step};

/// Splits a copy into pieces, so that the host can fill one while the bus carries the previous one.
pub fn pieces(bytes: usize) -> impl Iterator<Item = Range<usize>> {
    (0..bytes).step_by(PIECE_BYTES).map(move |start| start..bytes.min(start + PIECE_BYTES))
}

impl Executor<'_> {
    pub(super) fn pin(&mut self, step: &Step) -> Result<(), RunError> {
        let mut buffer = self.registers.buffer(step.operands[0]).clone();
        if !buffer.is_pinned()
            && let Some(pinned) = self.page_locked(Purpose::Pinned, buffer.bytes)?
        {
            // SAFETY: both are host buffers of this size. No queued copy uses the new one, and the plan has waited for
            // the other.
            unsafe { self.copy_on_host(buffer.address(), pinned.address(), buffer.bytes)? };
            buffer = pinned;
        }
        self.registers.set(step.results[0], Content::Buffer(buffer));
        Ok(())
    }

    pub(super) fn staging(&mut self, bytes: usize) -> Result<Option<Rc<Buffer>>, RunError> {
        self.page_locked(Purpose::Staging, bytes)
    }

    /// Allocates staging for a kernel to write to, if that leaves enough for copies.
    pub(super) fn spare_staging(&mut self, bytes: usize) -> Result<Option<Rc<Buffer>>, RunError> {
        let (_, in_use) = self.machine.pools.reserved_and_in_use(Space::Staging);
        if bytes <= PIECE_BYTES && in_use <= STAGING_BYTES / 4 { self.staging(bytes) } else { Ok(None) }
    }

    /// Allocates page-locked memory. Gives `None` if pinning is off or the system refuses.
    pub(super) fn page_locked(&mut self, purpose: Purpose, bytes: usize) -> Result<Option<Rc<Buffer>>, RunError> {
        let Machine { pools, devices, transfers, .. } = &mut *self.machine;
        if transfers.pinning == Pinning::None {
            return Ok(None);
        }
        match pools.allocate(devices, purpose, bytes) {
            Err(DeviceError::OutOfMemory) => {
                if !std::mem::replace(&mut self.has_failed_to_pin, true) {
                    let consequence = "going on with ordinary memory, whose copies are slower and do not overlap";
                    // A note that cannot be written is no reason to stop.
                    let _ =
                        writeln!(io::stderr(), "note: cannot pin {} of memory: {consequence}", readable_bytes(bytes));
                }
                Ok(None)
            }
            other => Ok(Some(other?)),
        }
    }

    /// # Safety
    /// Both ranges are in the host's memory and apart, and no queued work conflicts with the copy.
    pub(super) unsafe fn copy_on_host(&mut self, from: Address, to: Address, bytes: usize) -> Result<(), RunError> {
        // SAFETY: as the caller promises.
        Ok(unsafe { self.machine.devices[DeviceId::Cpu].copy(Stream::Compute, from, to, bytes) }?)
    }
}
