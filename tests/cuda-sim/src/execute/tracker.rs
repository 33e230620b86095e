//! What a launch does to one allocation in global memory: the bytes that it uses, and the races among its threads.

use super::races::Moment;
use super::registers::lanes;
use super::shadow::Shadow;
use super::touch::Touch;
use crate::error::Result;
use crate::memory::{Footprint, Use};
use std::ops::Range;

/// Until the launch first writes to an allocation, its reads are only logged, and they are checked at that write. Past
/// this many reads the allocation is assumed to be an input, such as weights, and logging stops.
const MAX_NOTED_READS: usize = 4096;
const PAGE_WORDS: usize = 128;

pub struct Tracker {
    pub allocation: usize,
    cell_size: usize,
    used: [Bitmap; 4],
    early_reads: Vec<(Touch, Moment)>,
    shadow: Option<Shadow>,
}

impl Tracker {
    pub fn new(allocation: usize, cell_size: usize) -> Self {
        Self { allocation, cell_size, used: Default::default(), early_reads: Vec::new(), shadow: None }
    }

    pub fn record(&mut self, touch: &Touch, moment: &Moment) -> Result {
        let usage = touch.manner.usage();
        let used = &mut self.used[usage as usize];
        match touch.single_range() {
            Some(range) => used.mark(range),
            None => {
                lanes(touch.mask).map(|lane| touch.offsets[lane] as usize).for_each(|at| used.mark(at..at + touch.size))
            }
        }
        if self.shadow.is_none() && usage.is_read() {
            if self.early_reads.len() < MAX_NOTED_READS {
                self.early_reads.push((touch.clone(), *moment));
            }
            return Ok(());
        }
        let shadow = self.shadow.get_or_insert_with(|| Shadow::new(self.cell_size));
        for (read, moment) in self.early_reads.drain(..) {
            shadow.record(&read, &moment)?;
        }
        shadow.record(touch, moment)
    }

    pub fn footprints(&self) -> impl Iterator<Item = Footprint> {
        let footprint =
            |usage| Footprint { allocation: self.allocation, usage, ranges: self.used[usage as usize].ranges() };
        [Use::Read, Use::Write, Use::Atomic, Use::AtomicRead]
            .map(footprint)
            .into_iter()
            .filter(|used| !used.ranges.is_empty())
    }
}

/// A bit for each byte, in pages that are made on first use.
#[derive(Default)]
struct Bitmap(Vec<Option<Box<[u64; PAGE_WORDS]>>>);

impl Bitmap {
    #[inline]
    fn mark(&mut self, Range { mut start, end }: Range<usize>) {
        while start < end {
            let (word, count) = (start / 64, (end - start).min(64 - start % 64));
            if self.0.len() <= word / PAGE_WORDS {
                self.0.resize(word / PAGE_WORDS + 1, None);
            }
            let page = self.0[word / PAGE_WORDS].get_or_insert_with(|| Box::new([0; PAGE_WORDS]));
            page[word % PAGE_WORDS] |= u64::MAX >> (64 - count) << (start % 64);
            start += count;
        }
    }

    fn ranges(&self) -> Vec<Range<usize>> {
        let mut ranges: Vec<Range<usize>> = Vec::new();
        for (number, page) in self.0.iter().enumerate() {
            for (index, mut word) in page.iter().flat_map(|page| page.iter().copied()).enumerate() {
                while word != 0 {
                    let skipped = word.trailing_zeros();
                    let count = (word >> skipped).trailing_ones();
                    let start = (number * PAGE_WORDS + index) * 64 + skipped as usize;
                    match ranges.last_mut() {
                        Some(last) if last.end == start => last.end += count as usize,
                        _ => ranges.push(start..start + count as usize),
                    }
                    word &= u64::MAX.unbounded_shl(skipped + count);
                }
            }
        }
        ranges
    }
}
