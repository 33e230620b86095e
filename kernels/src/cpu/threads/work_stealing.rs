//! Work stealing. Each thread starts with an equal range of the tasks, and one that runs out steals half of what
//! another has left.
//!
//! So a thread mostly goes from one task to the next, and works on the same part of a buffer in each kernel, which is
//! good for its caches.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::cpu::Interrupt;

/// The piece with this number, when `0..len` is cut into pieces of `size`.
#[inline(always)]
pub fn piece(number: usize, size: usize, len: usize) -> Range<usize> {
    number * size..len.min((number + 1) * size)
}

/// The range of task batches that one thread has left. Its owner pops from the front, and thieves steal from the back.
/// It fills two cache lines, to avoid false sharing.
#[derive(Default)]
#[repr(align(128))]
pub struct Deque(AtomicU64);

impl Deque {
    fn pack(batches: Range<usize>) -> u64 {
        (batches.start as u64) << u32::BITS | batches.end as u64
    }

    fn unpack(bits: u64) -> Range<usize> {
        (bits >> u32::BITS) as usize..bits as u32 as usize
    }

    fn set(&self, batches: Range<usize>) {
        self.0.store(Self::pack(batches), Relaxed);
    }

    /// Atomically shrinks the range to the part that `keep` picks, and returns the old range. `None` if it was empty.
    fn shorten(&self, keep: impl Fn(Range<usize>) -> Range<usize>) -> Option<Range<usize>> {
        let shortened = |bits| Some(Self::unpack(bits)).filter(|left| !left.is_empty()).map(&keep).map(Self::pack);
        self.0.fetch_update(Relaxed, Relaxed, shortened).ok().map(Self::unpack)
    }

    fn pop_front(&self) -> Option<usize> {
        self.shorten(|left| left.start + 1..left.end).map(|before| before.start)
    }

    fn steal_half(&self) -> Option<Range<usize>> {
        let middle = |left: &Range<usize>| left.start.midpoint(left.end);
        self.shorten(|left| left.start..middle(&left)).map(|before| middle(&before)..before.end)
    }
}

pub struct Scheduler<'a> {
    deques: &'a [Deque],
    tasks: usize,
    tasks_in_batch: usize,
}

impl<'a> Scheduler<'a> {
    /// There is one deque for each thread. A thread takes at least `min_batch` tasks at a time.
    pub fn new(deques: &'a [Deque], tasks: usize, min_batch: usize) -> Self {
        let tasks_in_batch = min_batch.max(tasks.div_ceil(u32::MAX as usize));
        let start = |thread: usize| (tasks.div_ceil(tasks_in_batch) * thread).div_ceil(deques.len());
        deques.iter().enumerate().for_each(|(thread, deque)| deque.set(start(thread)..start(thread + 1)));
        Self { deques, tasks, tasks_in_batch }
    }

    /// The tasks of one thread. `None` if the other threads have already taken them all.
    pub fn tasks_of(&'a self, thread: usize, interrupt: &'a Interrupt) -> Option<Tasks<'a>> {
        Some(Tasks { batch: self.next_batch(thread)?, scheduler: Some((self, thread)), interrupt })
    }

    fn next_batch(&self, thread: usize) -> Option<Range<usize>> {
        let own = &self.deques[thread];
        let batch = own.pop_front().or_else(|| {
            let mut others = self.deques[thread + 1..].iter().chain(&self.deques[..thread]);
            let stolen = others.find_map(Deque::steal_half)?;
            own.set(stolen.start + 1..stolen.end);
            Some(stolen.start)
        })?;
        Some(piece(batch, self.tasks_in_batch, self.tasks))
    }
}

/// Yields the tasks that one thread runs, stealing more when its own run out.
pub struct Tasks<'a> {
    batch: Range<usize>,
    scheduler: Option<(&'a Scheduler<'a>, usize)>,
    interrupt: &'a Interrupt,
}

impl<'a> Tasks<'a> {
    #[inline]
    pub(super) fn all(tasks: usize, interrupt: &'a Interrupt) -> Self {
        Self { batch: 0..tasks, scheduler: None, interrupt }
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        if self.interrupt.is_raised() {
            return None;
        }
        if self.batch.is_empty() {
            let (scheduler, thread) = self.scheduler?;
            self.batch = scheduler.next_batch(thread)?;
        }
        self.batch.next()
    }
}
