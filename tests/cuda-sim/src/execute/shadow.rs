//! Shadow memory, which finds accesses within one launch that conflict and that nothing orders.
//!
//! Each cell remembers a writer and a reader. Of two readers it keeps the one that more later writes would race with.

use super::races::{AWAITED, IN_FLIGHT, LANE_BITS, Moment, SEVERAL};
use super::registers::{Mask, lanes};
use super::touch::{Manner, Touch};
use crate::error::{Result, require};
use crate::memory::Use;

const PAGE_BITS: u32 = 12;
/// What the writers and the readers of each layer do.
const PLAIN: [Use; 2] = [Use::Write, Use::Read];
const ATOMIC: [Use; 2] = [Use::Atomic, Use::AtomicRead];

#[derive(Clone, Copy, Default)]
struct Cell {
    writer: u64,
    reader: u64,
}

pub struct Shadow {
    plain: Layer,
    /// Atomics and volatile accesses are kept apart, so that they never hide a plain one.
    atomic: Layer,
}

impl Shadow {
    pub fn new(smallest_store: usize) -> Self {
        let layer = || Layer { finest_bits: smallest_store.ilog2(), pages: Vec::new() };
        Self { plain: layer(), atomic: layer() }
    }

    pub fn clear(&mut self) {
        self.plain.pages.iter_mut().chain(&mut self.atomic.pages).for_each(|page| page.cells.clear());
    }

    pub fn record(&mut self, touch: &Touch, moment: &Moment) -> Result {
        // Each arm is compiled for its own kind of use.
        match touch.manner.usage() {
            Use::Read => self.record_as(Use::Read, touch, moment),
            Use::Write => self.record_as(Use::Write, touch, moment),
            usage => self.record_as(usage, touch, moment),
        }
    }

    /// Notes that the threads in `mask` have waited for an earlier `cp.async`.
    pub fn complete_copy(&mut self, touch: &Touch, mask: Mask, moment: &Moment) -> Result {
        self.plain.visit(touch, mask, moment.stamp() | AWAITED, |cell, me, _| {
            cell.writer = me;
            Ok(())
        })
    }

    #[inline(always)]
    fn record_as(&mut self, usage: Use, touch: &Touch, moment: &Moment) -> Result {
        let mask = if usage.is_read() { touch.mask & !touch.third_in_a_row() } else { touch.mask };
        let stamp = match touch.manner {
            Manner::MatrixRow => moment.stamp() | SEVERAL,
            Manner::AsyncStore => moment.stamp() | IN_FLIGHT,
            _ => moment.stamp(),
        };
        let ((own, own_uses), (other, other_uses)) = match PLAIN.contains(&usage) {
            true => ((&mut self.plain, PLAIN), (&mut self.atomic, ATOMIC)),
            false => ((&mut self.atomic, ATOMIC), (&mut self.plain, PLAIN)),
        };
        let visit = Visit { usage, touch, moment };
        if !other.pages.is_empty() {
            other.visit(touch, mask, stamp, |cell, me, offset| visit.check(cell, other_uses, me, offset))?;
        }
        own.visit(
            touch,
            mask,
            stamp,
            #[inline(always)]
            |cell, me, offset| {
                visit.check(cell, own_uses, me, offset)?;
                match usage {
                    Use::Read | Use::AtomicRead => cell.reader = moment.merge(cell.reader, me),
                    Use::Write => cell.writer = me,
                    Use::Atomic => cell.writer = moment.merge(cell.writer, me),
                }
                Ok(())
            },
        )
    }
}

struct Visit<'a> {
    usage: Use,
    touch: &'a Touch,
    moment: &'a Moment,
}

impl Visit<'_> {
    #[inline(always)]
    fn check(&self, cell: &Cell, [wrote, read]: [Use; 2], me: u64, offset: usize) -> Result {
        let &Self { usage, touch, moment } = self;
        let repeats = usage == Use::Write && wrote == Use::Write && touch.unchanged >> (me & LANE_BITS) & 1 != 0;
        let conflicts = usage.conflicts_with(wrote) && !repeats;
        if cell.writer & IN_FLIGHT != 0 || conflicts && moment.races_with(cell.writer, me) {
            return Err(moment.race((usage, me), (wrote, cell.writer), offset));
        }
        if usage.conflicts_with(read) && moment.races_with(cell.reader, me) {
            return Err(moment.race((usage, me), (read, cell.reader), offset));
        }
        require!(
            touch.manner != Manner::ReadOnlyLoad || cell.writer == 0,
            "stale read: offset {offset} is read through the read-only cache after this launch wrote it"
        );
        Ok(())
    }
}

struct Layer {
    finest_bits: u32,
    pages: Vec<Page>,
}

/// Its cells are as large as the smallest access to it so far, so narrow accesses elsewhere slow no wide ones.
#[derive(Default)]
struct Page {
    cell_bits: u32,
    /// Empty until the page is used.
    cells: Vec<Cell>,
}

impl Layer {
    /// Calls `visit` with each cell that is touched, the stamp of the lane that touches it, and the lane's offset.
    #[inline(always)]
    fn visit(
        &mut self,
        touch: &Touch,
        mask: Mask,
        stamp: u64,
        visit: impl Fn(&mut Cell, u64, usize) -> Result,
    ) -> Result {
        let bounds = touch.offsets.iter().fold(touch.size as u64, |all, offset| all | offset);
        let cell_bits = bounds.trailing_zeros().max(self.finest_bits);
        for lane in lanes(mask) {
            let offset = touch.offsets[lane] as usize;
            let page = match self.pages.get_mut(offset >> PAGE_BITS) {
                Some(page) if !page.cells.is_empty() && page.cell_bits <= cell_bits => page,
                _ => self.refine(offset >> PAGE_BITS, cell_bits),
            };
            let (first, count) =
                ((offset % (1 << PAGE_BITS)) >> page.cell_bits, ((touch.size - 1) >> page.cell_bits) + 1);
            for cell in page.cells[first..].iter_mut().take(count) {
                visit(cell, stamp | lane as u64, offset)?;
            }
        }
        Ok(())
    }

    /// Makes a page, or splits its cells.
    #[cold]
    fn refine(&mut self, number: usize, cell_bits: u32) -> &mut Page {
        self.pages.resize_with(self.pages.len().max(number + 1), Page::default);
        let page = &mut self.pages[number];
        let is_used = !page.cells.is_empty();
        page.cells.resize(1 << (PAGE_BITS - cell_bits), Cell::default());
        if is_used {
            for index in (0..page.cells.len()).rev() {
                page.cells[index] = page.cells[index >> (page.cell_bits - cell_bits)];
            }
        }
        page.cell_bits = cell_bits;
        page
    }
}
