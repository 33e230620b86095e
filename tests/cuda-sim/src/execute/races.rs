//! Decides which accesses within one launch are ordered.
//!
//! Blocks run one after another, and between two barriers so do a block's warps. An access is remembered as a stamp: a
//! time, some flags and a thread.

use crate::error::{Error, violation};
use crate::memory::Use;

pub const LANE_BITS: u64 = 0x1f;
const WARP_BITS: u64 = 0x3e0;
/// The stamp stands for several lanes of its warp.
pub const SEVERAL: u64 = 1 << 10;
/// A `cp.async` that its thread has not waited for. Nothing is ordered after it.
pub const IN_FLIGHT: u64 = 1 << 11;
/// A `cp.async` that is complete. The time is that of the wait.
pub const AWAITED: u64 = 1 << 12;
const TICK: u64 = 1 << 13;

/// What the running warp is ordered after.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    now: u64,
    first_thread: u64,
    block_start: u64,
    last_barrier: u64,
    last_warp_sync: u64,
    /// Other blocks' accesses before this time have been released (a fence, then an atomic) and acquired (the reverse).
    acquired: u64,
}

impl Moment {
    /// The stamp of the warp's first lane.
    pub fn stamp(&self) -> u64 {
        self.now | self.first_thread
    }

    #[inline(always)]
    pub fn races_with(&self, stamp: u64, me: u64) -> bool {
        let differs = stamp ^ me;
        let is_unordered = if stamp < self.last_barrier {
            stamp < self.block_start
        } else {
            differs & WARP_BITS != 0 || stamp >= self.last_warp_sync && differs & (LANE_BITS | SEVERAL) != 0
        };
        is_unordered && stamp >= self.acquired
    }

    /// One stamp for two accesses that are allowed to be unordered.
    #[inline(always)]
    pub fn merge(&self, stamp: u64, me: u64) -> u64 {
        let same_warp = stamp >= self.last_barrier && (stamp ^ me) & WARP_BITS == 0;
        let unordered = if same_warp { me | SEVERAL } else { stamp };
        if self.races_with(stamp, me) { unordered } else { me }
    }

    #[cold]
    pub fn race(&self, (usage, me): (Use, u64), (earlier, stamp): (Use, u64), offset: usize) -> Error {
        let thread = |stamp| stamp & (WARP_BITS | LANE_BITS);
        let verb = if me & IN_FLIGHT == 0 { usage.verb() } else { "starts a cp.async to" };
        let (mine, theirs) = (format!("thread {} {verb} offset {offset}", thread(me)), earlier.verb());
        if stamp & IN_FLIGHT != 0 {
            violation!("missing cp.async wait: {mine}, before thread {} has waited for its copy there", thread(stamp))
        } else if stamp & AWAITED != 0 {
            violation!(
                "missing barrier: {mine}, with no barrier since thread {} waited for its cp.async",
                thread(stamp)
            )
        } else if stamp < self.block_start {
            violation!("race between blocks: {mine}, which thread {} of another block {theirs}", thread(stamp))
        } else if stamp & SEVERAL != 0 {
            violation!("missing barrier: {mine}, which another thread of warp {} {theirs}", thread(stamp) / 32)
        } else {
            violation!("missing barrier: {mine}, which thread {} {theirs}", thread(stamp))
        }
    }
}

/// The logical clock of one launch.
#[derive(Default)]
pub struct Timeline {
    pub moment: Moment,
    last_fence: u64,
    released: u64,
    /// The latest release that the block's atomics have observed.
    observed: u64,
}

impl Timeline {
    fn tick(&mut self) -> u64 {
        self.moment.now += TICK;
        self.moment.now
    }

    pub fn start_block(&mut self) {
        self.barrier();
        self.moment.block_start = self.moment.now;
        (self.moment.acquired, self.observed) = (TICK, TICK);
    }

    pub fn start_warp(&mut self, first_thread: usize) {
        self.moment.first_thread = first_thread as u64;
    }

    pub fn first_thread(&self) -> usize {
        self.moment.first_thread as usize
    }

    pub fn barrier(&mut self) {
        self.moment.last_barrier = self.tick();
    }

    pub fn sync_warp(&mut self) {
        self.moment.last_warp_sync = self.tick();
    }

    pub fn fence(&mut self) {
        self.last_fence = self.tick();
        self.moment.acquired = self.observed;
    }

    /// An atomic releases the accesses before the last fence, and observes the releases of other blocks.
    pub fn atomic(&mut self) {
        self.observed = self.observed.max(self.released);
        self.released = self.last_fence;
    }
}
