//! Finds accesses within one launch that conflict and that nothing orders.
//!
//! Blocks run one after another, and between two barriers so do a block's warps. Each cell of memory remembers a writer
//! and a reader as a stamp: a time and a thread. Of two readers it keeps the one that more later writes would race with.

use super::registers::{Mask, lanes};
use super::touch::Touch;
use crate::error::{Error, Result, require, violation};
use crate::memory::Use;

const LANE_BITS: u64 = 0x1f;
const WARP_BITS: u64 = 0x3e0;
/// The stamp stands for several lanes of its warp.
const SEVERAL: u64 = 1 << 10;
const ATOMIC: u64 = 1 << 11;
const TICK: u64 = 1 << 12;
const PAGE_CELLS: usize = 256;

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
    #[inline(always)]
    fn races_with(&self, stamp: u64, me: u64) -> bool {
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
    fn merge(&self, stamp: u64, me: u64) -> u64 {
        let same_warp = stamp >= self.last_barrier && (stamp ^ me) & WARP_BITS == 0;
        let unordered = if same_warp { me | SEVERAL } else { stamp };
        if self.races_with(stamp, me) { unordered } else { me }
    }

    #[cold]
    fn race(&self, (usage, me): (Use, u64), (earlier, stamp): (Use, u64), offset: usize) -> Error {
        let thread = |stamp| stamp & (WARP_BITS | LANE_BITS);
        let (mine, theirs) = (format!("thread {} {} offset {offset}", thread(me), usage.verb()), earlier.verb());
        if stamp < self.block_start {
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

#[derive(Clone, Copy, Default)]
struct Cell {
    writer: u64,
    reader: u64,
}

pub struct Shadow {
    cell_bits: u32,
    pages: Vec<Option<Box<[Cell; PAGE_CELLS]>>>,
}

impl Shadow {
    pub fn new(size: usize, cell_size: usize) -> Self {
        Self { cell_bits: cell_size.ilog2(), pages: vec![None; size.div_ceil(cell_size * PAGE_CELLS)] }
    }

    pub fn clear(&mut self) {
        self.pages.iter_mut().flatten().for_each(|page| page.fill(Cell::default()));
    }

    pub fn record(&mut self, touch: &Touch, moment: &Moment) -> Result {
        let usage = touch.usage;
        let written = |cell: &Cell| (if cell.writer & ATOMIC == 0 { Use::Write } else { Use::Atomic }, cell.writer);
        if usage == Use::Read {
            return self.visit(touch, touch.mask & !touch.third_in_a_row(), moment, |cell, me, offset| {
                if moment.races_with(cell.writer, me) {
                    return Err(moment.race((usage, me), written(cell), offset));
                }
                require!(
                    !touch.read_only_cache || cell.writer == 0,
                    "stale read: offset {offset} is read through the read-only cache after this launch wrote it"
                );
                cell.reader = moment.merge(cell.reader, me);
                Ok(())
            });
        }
        self.visit(touch, touch.mask, moment, |cell, me, offset| {
            let repeats = touch.unchanged >> (me & LANE_BITS) & 1 != 0;
            let commutes = written(cell).0 == usage && (usage == Use::Atomic || repeats);
            if !commutes && moment.races_with(cell.writer, me) {
                return Err(moment.race((usage, me), written(cell), offset));
            }
            if moment.races_with(cell.reader, me) {
                return Err(moment.race((usage, me), (Use::Read, cell.reader), offset));
            }
            cell.writer = if usage == Use::Atomic { moment.merge(cell.writer, me) | ATOMIC } else { me };
            Ok(())
        })
    }

    /// Calls `check` with each cell that is touched, the stamp of the lane that touches it, and the lane's offset.
    #[inline(always)]
    fn visit(
        &mut self,
        touch: &Touch,
        mask: Mask,
        moment: &Moment,
        check: impl Fn(&mut Cell, u64, usize) -> Result,
    ) -> Result {
        let cells = (touch.size >> self.cell_bits).max(1);
        for lane in lanes(mask) {
            let (offset, me) = (touch.offsets[lane] as usize, moment.now | moment.first_thread | lane as u64);
            let first = offset >> self.cell_bits;
            let page = self.pages[first / PAGE_CELLS].get_or_insert_with(fresh_page);
            page[first % PAGE_CELLS..].iter_mut().take(cells).try_for_each(|cell| check(cell, me, offset))?;
        }
        Ok(())
    }
}

#[cold]
fn fresh_page() -> Box<[Cell; PAGE_CELLS]> {
    Box::new([Cell::default(); PAGE_CELLS])
}
