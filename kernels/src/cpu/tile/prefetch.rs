//! Software prefetching for the interpreter. Later tiles are prefetched a few cache lines at a time, between the groups
//! of a chain, so that memory traffic overlaps with arithmetic.
//!
//! The hardware prefetcher is little help, since one instruction of the interpreter loads from every buffer. The
//! prefetches are spread out because most of a single burst would be dropped.

use std::collections::VecDeque;
use std::ops::Range;

use crate::cpu::buffer::CACHE_LINE;
use crate::cpu::copy::{Size, Strided, chunk_indices};
use crate::cpu::simd::prefetch;

/// What to prefetch in a launch, and how far ahead.
#[derive(Clone, Copy)]
pub struct Lookahead {
    /// The tile to prefetch is `distance` points further along `axis`.
    pub axis: usize,
    pub distance: usize,
    /// A bit for each input, and for each output, that is too large to be cached already. Buffer `i` has bit `i % 64`.
    pub inputs: u64,
    pub outputs: u64,
    /// How many bytes to prefetch for each chain step of each point. It is 0 if there are no chains.
    pub bytes_per_step: f32,
}

impl Lookahead {
    /// How many cache lines to prefetch during this many chain steps, counted over all points.
    #[inline(always)]
    pub fn lines_for(&self, steps: usize) -> usize {
        (steps as f32 * self.bytes_per_step) as usize / CACHE_LINE + 1
    }
}

/// The cache lines that are waiting to be prefetched, as ranges of line numbers.
#[derive(Default)]
pub struct PrefetchQueue {
    current: Range<usize>,
    waiting: VecDeque<Range<usize>>,
}

impl PrefetchQueue {
    #[inline(never)]
    pub fn add<E>(&mut self, block: Strided<E>, size: Size, lookahead: &Lookahead) {
        if lookahead.bytes_per_step == 0.0 || block.steps[1] != 1 || !block.is_flat(size) {
            return block.prefetch(size);
        }
        // The queue is a whole tile behind, so its oldest range is issued at once.
        if self.waiting.len() >= (lookahead.inputs.count_ones() + lookahead.outputs.count_ones()) as usize {
            self.issue(usize::MAX);
        }
        let first = block.start.addr() / CACHE_LINE;
        self.waiting.push_back(first..first + (size[0] * size[1] * size_of::<E>()).div_ceil(CACHE_LINE));
    }

    /// Prefetches at most this many cache lines, all from the oldest range.
    #[inline(always)]
    pub fn issue(&mut self, lines: usize) {
        if self.current.is_empty() {
            self.current = self.waiting.pop_front().unwrap_or_default();
        }
        let first = self.current.start;
        self.current.start += lines.min(self.current.len());
        for line in chunk_indices(first..self.current.start) {
            prefetch(std::ptr::without_provenance::<u8>(line.wrapping_mul(CACHE_LINE)));
        }
    }
}
