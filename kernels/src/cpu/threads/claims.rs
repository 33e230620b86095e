//! Deals out tasks. Each thread starts with an equal run of them, and one that runs out takes half of what another has left.
//!
//! So a thread mostly goes from one task to its neighbour, and meets the same part of a buffer in each kernel.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::cpu::Interrupt;

/// The piece with this number, when `0..len` is cut into pieces of `size`.
#[inline(always)]
pub fn piece(number: usize, size: usize, len: usize) -> Range<usize> {
    number * size..len.min((number + 1) * size)
}

/// The batches of tasks that one thread has yet to claim. It has a pair of cache lines to itself.
#[derive(Default)]
#[repr(align(128))]
pub struct Share(AtomicU64);

impl Share {
    fn pack(batches: Range<usize>) -> u64 {
        (batches.start as u64) << u32::BITS | batches.end as u64
    }

    fn unpack(bits: u64) -> Range<usize> {
        (bits >> u32::BITS) as usize..bits as u32 as usize
    }

    fn set(&self, batches: Range<usize>) {
        self.0.store(Self::pack(batches), Relaxed);
    }

    /// Unless it is empty, leaves the part that `keep` picks, and returns what it held before.
    fn shorten(&self, keep: impl Fn(Range<usize>) -> Range<usize>) -> Option<Range<usize>> {
        let shortened = |bits| Some(Self::unpack(bits)).filter(|left| !left.is_empty()).map(&keep).map(Self::pack);
        self.0.fetch_update(Relaxed, Relaxed, shortened).ok().map(Self::unpack)
    }

    fn take_first(&self) -> Option<usize> {
        self.shorten(|left| left.start + 1..left.end).map(|before| before.start)
    }

    fn take_later_half(&self) -> Option<Range<usize>> {
        let middle = |left: &Range<usize>| left.start.midpoint(left.end);
        self.shorten(|left| left.start..middle(&left)).map(|before| middle(&before)..before.end)
    }
}

pub struct Queue<'a> {
    shares: &'a [Share],
    tasks: usize,
    tasks_in_batch: usize,
}

impl<'a> Queue<'a> {
    /// There is one share for each thread, and a thread claims at least `least` tasks at a time.
    pub fn new(shares: &'a [Share], tasks: usize, least: usize) -> Self {
        let tasks_in_batch = least.max(tasks.div_ceil(u32::MAX as usize));
        let start = |thread: usize| (tasks.div_ceil(tasks_in_batch) * thread).div_ceil(shares.len());
        shares.iter().enumerate().for_each(|(thread, share)| share.set(start(thread)..start(thread + 1)));
        Self { shares, tasks, tasks_in_batch }
    }

    /// `None` if the other threads have left nothing.
    pub fn claims(&'a self, thread: usize, interrupt: &'a Interrupt) -> Option<Claims<'a>> {
        Some(Claims { claimed: self.claim(thread)?, queue: Some((self, thread)), interrupt })
    }

    fn claim(&self, thread: usize) -> Option<Range<usize>> {
        let own = &self.shares[thread];
        let batch = own.take_first().or_else(|| {
            let mut others = self.shares[thread + 1..].iter().chain(&self.shares[..thread]);
            let taken = others.find_map(Share::take_later_half)?;
            own.set(taken.start + 1..taken.end);
            Some(taken.start)
        })?;
        Some(piece(batch, self.tasks_in_batch, self.tasks))
    }
}

/// The tasks that fall to one thread.
pub struct Claims<'a> {
    claimed: Range<usize>,
    queue: Option<(&'a Queue<'a>, usize)>,
    interrupt: &'a Interrupt,
}

impl<'a> Claims<'a> {
    #[inline]
    pub(super) fn all(tasks: usize, interrupt: &'a Interrupt) -> Self {
        Self { claimed: 0..tasks, queue: None, interrupt }
    }
}

impl Iterator for Claims<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        if self.interrupt.is_raised() {
            return None;
        }
        if self.claimed.is_empty() {
            let (queue, thread) = self.queue?;
            self.claimed = queue.claim(thread)?;
        }
        self.claimed.next()
    }
}
