//! The matrix product of the cuBLAS double: `C = alpha A B + beta C`, summed in f64.

use crate::error::Result;
use crate::memory::{Footprint, Memory, Span, Use, from_bytes};
use crate::ptx::Type;
use crate::rounding::{Half, Rounding};
use std::ops::Range;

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

pub fn number(element: Type, bytes: &[u8]) -> f64 {
    match element.bits {
        64 => f64::from_bits(from_bytes(bytes)),
        32 => f32::from_bits(from_bytes(bytes) as u32).into(),
        _ => Half::of(element).widen(from_bytes(bytes) as u32),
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
    /// The bytes of each stored column of one matrix.
    fn columns(&self, matrix: usize) -> impl Iterator<Item = Range<usize>> {
        (0..self.columns).map(move |column| {
            let start = self.span.range.start + (matrix * self.stride + column * self.leading) * self.element.size();
            start..start + self.rows * self.element.size()
        })
    }

    pub fn used(&self, batch: usize, usage: Use) -> Footprint {
        let mut ranges: Vec<_> = (0..batch).flat_map(|matrix| self.columns(matrix)).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, last| (next.start <= last.end).then(|| last.end = last.end.max(next.end)).is_some());
        Footprint { allocation: self.span.allocation, usage, ranges }
    }

    /// One matrix as the product sees it, column by column with no gaps.
    fn read(&self, matrix: usize, memory: &mut Memory) -> Result<Vec<f64>> {
        let bytes = memory.allocations[self.span.allocation].bytes()?;
        let mut values = vec![0.0; self.rows * self.columns];
        for (column, range) in self.columns(matrix).enumerate() {
            for (row, element) in bytes[range].chunks_exact(self.element.size()).enumerate() {
                let place = if self.transposed { row * self.columns + column } else { column * self.rows + row };
                values[place] = number(self.element, element);
            }
        }
        Ok(values)
    }
}

impl Gemm {
    pub fn run(&self, memory: &mut Memory) -> Result<Vec<Footprint>> {
        let Self { a, b, c, alpha, beta, batch } = self;
        let depth = if a.transposed { a.rows } else { a.columns };
        for matrix in 0..*batch {
            let (left, right) = (a.read(matrix, memory)?, b.read(matrix, memory)?);
            let bytes = memory.allocations[c.span.allocation].bytes()?;
            for (column, range) in c.columns(matrix).enumerate() {
                let mut sums = vec![0.0; c.rows];
                for (terms, factor) in left.chunks_exact(c.rows).zip(&right[column * depth..]) {
                    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += term * factor);
                }
                for (element, sum) in bytes[range].chunks_exact_mut(c.element.size()).zip(sums) {
                    // With no beta, C need not hold numbers.
                    let kept = if *beta == 0.0 { 0.0 } else { beta * number(c.element, element) };
                    element.copy_from_slice(&bits(c.element, alpha * sum + kept).to_le_bytes()[..element.len()]);
                }
            }
        }
        Ok(vec![a.used(*batch, Use::Read), b.used(*batch, Use::Read), c.used(*batch, Use::Write)])
    }
}
