//! A parallel `memcpy`. One thread alone cannot copy as fast as a GPU's bus transfers.

use std::ptr;

use super::Threads;

const TASK_BYTES: usize = 128 << 10;
const BYTES_A_CYCLE: usize = 8;

struct Ends(*const u8, *mut u8);

// SAFETY: each thread copies other bytes.
unsafe impl Sync for Ends {}

impl Threads {
    /// # Safety
    /// As for [`ptr::copy_nonoverlapping`].
    pub unsafe fn copy_bytes(&self, from: *const u8, to: *mut u8, bytes: usize) {
        let ends = &Ends(from, to);
        self.parallel_for(bytes.div_ceil(TASK_BYTES), TASK_BYTES / BYTES_A_CYCLE, |tasks| {
            for start in tasks.map(|task| task * TASK_BYTES) {
                // SAFETY: this part lies within both of the caller's ranges.
                unsafe {
                    ptr::copy_nonoverlapping(ends.0.add(start), ends.1.add(start), TASK_BYTES.min(bytes - start))
                };
            }
        });
    }
}
