//! The matrix product of the cuBLAS double: `C = alpha A B + beta C`, summed in f64.

use crate::error::Result;
use crate::memory::{Footprint, Memory, Span, Use, from_bytes};
use crate::ptx::Type;
use crate::rounding::{Half, Rounding};
use std::ops::Range;

/// A tile of sums fits the processor's vector registers.
const TILE_ROWS: usize = 8;
const TILE_COLUMNS: usize = 4;
/// The part of A that stays in the cache while all of B goes by.
const CACHED_ROWS: usize = 32;

/// A batch of column-major matrices, as they are stored. Distances are in elements.
pub struct Matrices {
    pub span: Span,
    pub element: Type,
    pub rows: usize,
    pub columns: usize,
    pub leading: usize,
    pub stride: usize,
    pub transposed: bool,
}

pub struct Gemm {
    pub a: Matrices,
    pub b: Matrices,
    pub c: Matrices,
    pub alpha: f64,
    pub beta: f64,
    pub batch: usize,
}

#[inline]
pub fn number(element: Type, bytes: &[u8]) -> f64 {
    match element.bits {
        64 => f64::from_bits(from_bytes(&bytes[..8])),
        32 => f32::from_bits(from_bytes(&bytes[..4]) as u32).into(),
        _ => Half::of(element).widen(from_bytes(&bytes[..2]) as u32).into(),
    }
}

fn bits(element: Type, value: f64) -> u64 {
    match element.bits {
        64 => value.to_bits(),
        32 => (value as f32).to_bits().into(),
        _ => Half::of(element).narrow(value, Rounding::Nearest).into(),
    }
}

impl Matrices {
    /// The offset of a stored element.
    fn offset(&self, matrix: usize, row: usize, column: usize) -> usize {
        self.span.range.start + (matrix * self.stride + column * self.leading + row) * self.element.size()
    }

    /// The bytes of each stored column of one matrix.
    fn columns(&self, matrix: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.columns).map(move |column| self.offset(matrix, 0, column)..self.offset(matrix, self.rows, column))
    }

    pub fn used(&self, batch: usize, usage: Use) -> Footprint {
        let mut ranges: Vec<_> = (0..batch).flat_map(|matrix| self.columns(matrix)).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some());
        Footprint { allocation: self.span.allocation, usage, ranges }
    }

    /// One matrix in panels of `WIDTH` rows of A or columns of B, padded with zeros. A panel has an entry for each term
    /// of the sum, which runs down the stored columns or else across them.
    fn panels<const WIDTH: usize>(
        &self,
        matrix: usize,
        sums_down: bool,
        memory: &mut Memory,
    ) -> Result<Vec<[f64; WIDTH]>> {
        let bytes = memory.allocations[self.span.allocation].bytes()?;
        let (depth, breadth) = if sums_down { (self.rows, self.columns) } else { (self.columns, self.rows) };
        let mut panels = vec![[0.0; WIDTH]; breadth.div_ceil(WIDTH) * depth];
        for (column, range) in self.columns(matrix).enumerate() {
            for (row, element) in bytes[range].chunks_exact(self.element.size()).enumerate() {
                let (term, line) = if sums_down { (row, column) } else { (column, row) };
                panels[line / WIDTH * depth + term][line % WIDTH] = number(self.element, element);
            }
        }
        Ok(panels)
    }
}

impl Gemm {
    pub fn run(&self, memory: &mut Memory) -> Result<Vec<Footprint>> {
        let Self { a, b, c, batch, .. } = self;
        let depth = if a.transposed { a.rows } else { a.columns };
        for matrix in 0..*batch {
            let (left, right) = (a.panels(matrix, a.transposed, memory)?, b.panels(matrix, !b.transposed, memory)?);
            let bytes = memory.allocations[c.span.allocation].bytes()?;
            for first_row in (0..c.rows).step_by(CACHED_ROWS) {
                for column in (0..c.columns).step_by(TILE_COLUMNS) {
                    for row in (first_row..c.rows.min(first_row + CACHED_ROWS)).step_by(TILE_ROWS) {
                        let sums =
                            tile(&left[row / TILE_ROWS * depth..][..depth], &right[column / TILE_COLUMNS * depth..]);
                        self.store(bytes, matrix, [row, column], &sums);
                    }
                }
            }
        }
        Ok(vec![a.used(*batch, Use::Read), b.used(*batch, Use::Read), c.used(*batch, Use::Write)])
    }

    fn store(&self, bytes: &mut [u8], matrix: usize, [top, side]: [usize; 2], tile: &[[f64; TILE_ROWS]]) {
        let Self { c, alpha, beta, .. } = self;
        for (column, sums) in (side..c.columns).zip(tile) {
            let range = c.offset(matrix, top, column)..c.offset(matrix, c.rows, column);
            for (element, sum) in bytes[range].chunks_exact_mut(c.element.size()).zip(sums) {
                // With no beta, C need not hold numbers.
                let kept = if *beta == 0.0 { 0.0 } else { beta * number(c.element, element) };
                element.copy_from_slice(&bits(c.element, alpha * sum + kept).to_le_bytes()[..element.len()]);
            }
        }
    }
}

/// The product of two panels.
#[inline(never)]
fn tile(left: &[[f64; TILE_ROWS]], right: &[[f64; TILE_COLUMNS]]) -> [[f64; TILE_ROWS]; TILE_COLUMNS] {
    let mut tile = [[0.0; TILE_ROWS]; TILE_COLUMNS];
    for (terms, factors) in left.iter().zip(right) {
        for (sums, factor) in tile.iter_mut().zip(factors) {
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum = term.mul_add(*factor, *sum));
        }
    }
    tile
}
