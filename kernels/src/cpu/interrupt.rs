//! Stops kernels early. Threads poll the flag between tasks. Any loop inside a task whose length grows with the tensors
//! must poll it too.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A flag that its clones share. While it is raised, the kernels of any [`Threads`](super::Threads) that has it end
/// early, and leave their outputs unfinished.
#[derive(Clone, Debug, Default)]
pub struct Interrupt(Arc<AtomicBool>);

impl Interrupt {
    /// Any thread may call this, and so may a signal handler.
    pub fn raise(&self) {
        self.0.store(true, Relaxed);
    }

    /// Call this only between kernels. The later phases of a running one would trust its unfinished earlier ones.
    pub fn clear(&self) {
        self.0.store(false, Relaxed);
    }

    #[inline(always)]
    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Yields `steps` until the flag is raised.
    #[inline(always)]
    pub(super) fn until_raised<I: Iterator>(&self, steps: I) -> impl Iterator<Item = I::Item> {
        let flag = &*self.0;
        steps.take_while(move |_| !flag.load(Relaxed))
    }
}
