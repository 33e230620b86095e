//! Where a dropped buffer's block goes. A buffer cannot reach its pool, and may outlive its whole machine.

use std::cell::RefCell;

use super::buffer::{Block, Space};
use crate::device::{Devices, Waiter};

/// A machine shares this with each of its buffers.
#[derive(Default)]
pub struct Returns {
    /// The blocks that the pools have yet to collect.
    waiting: RefCell<Vec<Returned>>,
    /// The devices of a machine that has been dropped. They stay open until its last buffer is dropped.
    orphaned: RefCell<Option<Devices>>,
}

pub struct Returned {
    pub space: Space,
    /// The size of the buffer, which the pool has counted.
    pub bytes: usize,
    pub block: Option<Block>,
}

impl Returns {
    pub fn push(&self, returned: Returned) {
        let Some(devices) = &mut *self.orphaned.borrow_mut() else { return self.waiting.borrow_mut().push(returned) };
        // A GPU that has failed cannot take its memory back.
        if let Some(block) = returned.block.filter(|block| block.wait_for_users(devices, Waiter::Host).is_ok()) {
            // SAFETY: the block is from these devices, and the host has just waited for its users.
            unsafe { block.release(devices, returned.space) };
        }
    }

    pub fn pop(&self) -> Option<Returned> {
        self.waiting.borrow_mut().pop()
    }

    /// Takes over the devices of a dropped machine. From now on, each block goes straight back to its device.
    pub fn adopt(&self, devices: Devices) {
        self.orphaned.replace(Some(devices));
    }
}
