//! Checks allocations against the memory of the machine and of the process's container.
//!
//! Linux overcommits: an allocation succeeds, and the process is killed when it writes to the pages. Checking first
//! turns that into an error with a line. On other systems there is nothing to read, and every check passes.

mod system;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use self::system::System;

/// Left free for the kernel's page tables, the program's code, and allocations other than tensors.
const HEADROOM: u64 = 8 << 20;
/// Measuring reads several files, which is cheap beside filling this much new memory.
const MAX_UNCHECKED: u64 = 64 << 20;

/// Decides whether a device's allocations fit. It measures rarely while there is much room, and always near the limit.
pub struct MemoryCheck {
    /// The folder that holds `proc` and `sys`.
    root: PathBuf,
    /// Found at the first measurement, which a small program never makes.
    system: Option<System>,
    /// How much may be allocated before the next measurement.
    unchecked: u64,
    /// Bytes that are allocated but not yet written, and so missing from the system's counts.
    unwritten: u64,
    /// The process's resident bytes at the last measurement.
    resident: u64,
}

impl MemoryCheck {
    pub fn new() -> Self {
        Self { root: "/".into(), system: None, unchecked: HEADROOM, unwritten: 0, resident: 0 }
    }

    /// Counts an allocation, or returns false if writing to it would exceed a limit.
    pub fn admit(&mut self, bytes: usize) -> bool {
        let bytes = bytes as u64;
        self.unchecked = match self.unchecked.checked_sub(bytes) {
            Some(rest) => rest,
            None => match self.room_after(bytes) {
                // The other half is for whatever else grows meanwhile.
                Some(room) => (room / 2).min(MAX_UNCHECKED),
                None => return false,
            },
        };
        self.unwritten = self.unwritten.saturating_add(bytes);
        true
    }

    /// Notes that work was issued, so the buffers allocated for it are now written or never will be.
    #[inline]
    pub fn mark_written(&mut self) {
        self.unwritten = 0;
    }

    fn room_after(&mut self, bytes: u64) -> Option<u64> {
        self.measure_room().checked_sub(bytes).or_else(|| {
            release_free_pages();
            self.measure_room().checked_sub(bytes)
        })
    }

    fn measure_room(&mut self) -> u64 {
        let system = self.system.get_or_insert_with(|| System::find(&self.root));
        let Some(resident) = system.resident() else { return u64::MAX };
        // A GPU's copies write to host buffers without this device's knowledge, but they show as growth.
        self.unwritten = self.unwritten.saturating_sub(resident.saturating_sub(self.resident));
        self.resident = resident;
        system.room(resident).saturating_sub(HEADROOM).saturating_sub(self.unwritten)
    }
}

/// glibc keeps freed memory for reuse, where the system still counts it as in use.
fn release_free_pages() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it may be called at any time, and changes no memory that is allocated.
    unsafe {
        libc::malloc_trim(0);
    }
}
