//! Software prefetching for products. The prefetches are spread over the microkernel's loop, so that they overlap with
//! its arithmetic.

use std::ops::Range;

use super::matrix::Axes;
use crate::cpu::buffer::CACHE_LINE;
use crate::cpu::simd::prefetch;

/// How many steps of the innermost loop pass between two calls of [`Region::advance`].
pub const INTERVAL: usize = 16;

/// Some rows of memory to prefetch, and how far the prefetching has got.
#[derive(Clone, Copy, Default)]
pub struct Region {
    row: *const u8,
    row_step: isize,
    row_bytes: usize,
    rows_left: usize,
    done_bytes: usize,
    lines_at_once: usize,
}

impl Region {
    /// Neither `rows` nor `row_bytes` may be 0.
    fn new(row: *const u8, row_step: isize, [rows, row_bytes]: [usize; 2]) -> Self {
        // An unaligned row reaches into one more line.
        let is_aligned = (row.addr() | row_step.unsigned_abs()).is_multiple_of(CACHE_LINE);
        let row_bytes = if is_aligned { row_bytes } else { row_bytes + CACHE_LINE - 1 };
        Self { row, row_step, row_bytes, rows_left: rows, ..Self::default() }
    }

    /// The region of a block whose elements have this many `bytes`. `None` unless it lies in rows that do not overlap
    /// and have few gaps.
    #[inline(never)]
    pub fn of(start: *const u8, bytes: usize, mut sides: [(&Axes, Range<usize>); 2]) -> Option<Self> {
        if sides[1].0.step() != 1 {
            sides.reverse();
        }
        let [(down, rows), (across, columns)] = sides;
        if rows.is_empty() || columns.is_empty() || across.step() != 1 || !down.is_linear() {
            return None;
        }
        let first = across.offset(columns.start);
        let span = usize::try_from(across.offset(columns.end - 1) - first).ok()? + 1;
        let row = start.wrapping_offset((first + down.offset(rows.start)) * bytes as isize);
        (span <= down.step().unsigned_abs().min(2 * columns.len()))
            .then(|| Self::new(row, down.step() * bytes as isize, [rows.len(), span * bytes]))
    }

    fn lines(&self) -> usize {
        self.rows_left * self.row_bytes.div_ceil(CACHE_LINE)
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.lines_at_once == 0
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        for _ in 0..self.lines_at_once {
            prefetch(self.row.wrapping_add(self.done_bytes));
            self.done_bytes += CACHE_LINE;
            if self.done_bytes >= self.row_bytes {
                (self.row, self.done_bytes) = (self.row.wrapping_offset(self.row_step), 0);
                self.rows_left -= 1;
                if self.rows_left == 0 {
                    self.lines_at_once = 0;
                    return;
                }
            }
        }
    }
}

/// Prefetches two regions at a time: the rows that the next strips read, and one of the regions that are needed later.
#[derive(Default)]
pub struct Prefetcher<'a> {
    active: [Region; 2],
    later: &'a [Region],
    lines_at_once: usize,
}

fn lines_at_once(regions: &[Region], steps: usize) -> usize {
    (regions.iter().map(Region::lines).sum::<usize>() * INTERVAL).div_ceil(steps.max(1))
}

impl<'a> Prefetcher<'a> {
    /// Spreads the prefetching of `later` over this many `steps` of the microkernel's loop.
    pub fn new(later: &'a [Region], steps: usize) -> Self {
        Self { later, lines_at_once: lines_at_once(later, steps), ..Self::default() }
    }

    pub fn set_next(&mut self, next: Option<Region>, steps: usize) {
        self.active[0] =
            next.map_or_else(Region::default, |next| Region { lines_at_once: lines_at_once(&[next], steps), ..next });
    }

    /// The regions that the next call of the microkernel should advance.
    #[inline]
    pub fn for_strip(&mut self) -> &mut [Region; 2] {
        if self.active[1].is_over()
            && let Some(first) = self.later.split_off_first()
        {
            self.active[1] = Region { lines_at_once: self.lines_at_once, ..*first };
        }
        &mut self.active
    }
}
