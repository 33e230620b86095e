//! Each GPU's primary context: which one is current, and what goes with it when it is last released.

use super::Driver;
use super::handles::{self, Handle};
use crate::error::{INVALID_DEVICE, Result, require, violation};
use crate::memory::Home;
use std::cell::RefCell;
use std::mem::ManuallyDrop;

thread_local! {
    /// The thread's stack of contexts, as the numbers of their GPUs. The last is current. It has no destructor,
    /// because a client may call the driver from a destructor of its own.
    static STACK: RefCell<ManuallyDrop<Vec<usize>>> = const { RefCell::new(ManuallyDrop::new(Vec::new())) };
}

pub fn push(gpu: usize) {
    STACK.with_borrow_mut(|stack| stack.push(gpu));
}

pub fn pop() -> Option<usize> {
    STACK.with_borrow_mut(|stack| stack.pop())
}

pub fn top() -> Option<usize> {
    STACK.with_borrow(|stack| stack.last().copied())
}

impl Driver {
    pub fn device(&self, ordinal: i32) -> Result<usize> {
        usize::try_from(ordinal).ok().filter(|&gpu| gpu < self.settings.gpus).ok_or(INVALID_DEVICE)
    }

    pub fn context(&self, handle: Handle) -> Result<usize> {
        let gpu = handles::index("context", handle);
        let lives = self.retained.get(gpu).is_some_and(|&count| count > 0);
        require!(lives, "invalid handle: {handle:#x} is no living context");
        Ok(gpu)
    }

    /// The GPU of the calling thread's context.
    pub fn current(&self) -> Result<usize> {
        let gpu = top().ok_or_else(|| violation!("missing context: this thread has no current context"))?;
        require!(self.retained[gpu] > 0, "missing context: the current context has been released");
        Ok(gpu)
    }

    pub fn require_current(&self, gpu: usize, what: &str) -> Result {
        let current = self.current()?;
        require!(current == gpu, "wrong context: the {what} belongs to GPU {gpu}, but GPU {current} is current");
        Ok(())
    }

    pub fn release_context(&mut self, gpu: usize) -> Result {
        require!(self.retained[gpu] > 0, "missing context: GPU {gpu}'s is released more often than it was retained");
        self.retained[gpu] -= 1;
        if self.retained[gpu] == 0 { self.reset(gpu) } else { Ok(()) }
    }

    /// Ends the GPU's work, and destroys all that its context made. That includes pinned memory, whoever uses it.
    fn reset(&mut self, gpu: usize) -> Result {
        self.complete(&self.schedule.all(|stream| stream.gpu == gpu))?;
        let created = self.schedule.streams[self.settings.gpus..].iter_mut();
        created.filter(|stream| stream.gpu == gpu).for_each(|stream| stream.destroyed = true);
        self.events.retain(|event| event.gpu != gpu);
        self.modules.retain(|module| module.gpu != gpu);
        self.functions.retain(|function| function.gpu != gpu);
        self.blas.retain(|blas| blas.gpu != gpu);
        self.memory.peers.retain(|&(reader, home)| reader != gpu && home != Home::Gpu(gpu));
        self.memory.owned_by(gpu).into_iter().try_for_each(|allocation| self.free(allocation))
    }
}
