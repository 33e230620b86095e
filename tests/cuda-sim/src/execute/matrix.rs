//! Matrices that are spread over a warp's registers: their product on tensor cores, and loading them.
//!
//! A register holds an 8 x 8 matrix of halves. Lane `4 * g + t` has elements `2 * t` and `2 * t + 1` of row `g`.

use super::kernel::MatrixLoad;
use super::registers::{LANES, Lanes, Mask, Registers, Slot, each_lane, lanes};
use super::spaces::{Request, Spaces};
use super::touch::Manner;
use crate::error::Result;
use crate::rounding::Half;

pub const MULTIPLY_ADDS_PER_THREAD: u32 = 16 * 8 * 16 / LANES as u32;
const ROW_BYTES: usize = 16;

/// The operands of `D = A B + C`, where A is 16 x 16 and the others are 16 x 8.
pub struct Fragments {
    /// The top left, bottom left, top right and bottom right.
    pub a: [Slot; 4],
    /// The top and the bottom, each transposed.
    pub b: [Slot; 2],
    /// In f32: the even and the odd columns of the top, then those of the bottom.
    pub c: [Slot; 4],
    pub d: [Slot; 4],
}

impl Fragments {
    /// A row of sums has the even columns and then the odd ones, which is four lanes of each of two registers.
    pub fn multiply(&self, half: Half, registers: &mut Registers) {
        let (mut a, mut b) = ([[[0.0; LANES]; 2]; 4], [[[0.0; LANES]; 2]; 2]);
        for (elements, &slot) in a.iter_mut().chain(&mut b).zip(self.a.iter().chain(&self.b)) {
            let pairs = registers.get::<u32>(slot);
            *elements = [each_lane(|lane| half.widen(pairs[lane])), each_lane(|lane| half.widen(pairs[lane] >> 16))];
        }
        let mut rows_of_b = [[0.0; 8]; 16];
        for (k, row) in rows_of_b.iter_mut().enumerate() {
            *row = [0, 2, 4, 6, 1, 3, 5, 7].map(|column| b[k / 8][k % 2][4 * column + k % 8 / 2]);
        }
        let mut results = self.c.map(|slot| *registers.get::<f32>(slot));
        for (side, [even, odd]) in results.as_chunks_mut().0.iter_mut().enumerate() {
            let mut sums = [[0.0; 8]; 8];
            for (g, row) in sums.iter_mut().enumerate() {
                row[..4].copy_from_slice(&even[4 * g..][..4]);
                row[4..].copy_from_slice(&odd[4 * g..][..4]);
            }
            accumulate(&mut sums, [&a[side], &a[side + 2]], &rows_of_b);
            for (g, row) in sums.iter().enumerate() {
                even[4 * g..][..4].copy_from_slice(&row[..4]);
                odd[4 * g..][..4].copy_from_slice(&row[4..]);
            }
        }
        self.d.iter().zip(results).for_each(|(&slot, values)| registers.set(slot, Mask::MAX, values));
    }
}

/// Adds the product of eight rows of A and all of B. On its own, this compiles to nothing but vector multiply-adds.
#[inline(never)]
fn accumulate(sums: &mut [[f32; 8]; 8], a: [&[Lanes<f32>; 2]; 2], rows_of_b: &[[f32; 8]; 16]) {
    let mut rows = *sums;
    for (k, terms) in rows_of_b.iter().enumerate() {
        for (g, row) in rows.iter_mut().enumerate() {
            let factor = a[k / 8][k % 2][4 * g + k % 8 / 2];
            row.iter_mut().zip(terms).for_each(|(sum, term)| *sum = term.mul_add(factor, *sum));
        }
    }
    *sums = rows;
}

impl MatrixLoad {
    pub fn run(&self, registers: &mut Registers, spaces: &mut Spaces) -> Result {
        let mask = Mask::MAX >> (LANES - 8 * self.matrices.len());
        let request = Request::new(&self.rows, registers, Manner::MatrixRow, ROW_BYTES);
        let mut rows = [[0; ROW_BYTES]; LANES];
        let reached = spaces.serve(&request, mask, |touch, bytes| {
            for lane in lanes(touch.mask) {
                rows[lane].copy_from_slice(&bytes[touch.offsets[lane] as usize..][..ROW_BYTES]);
            }
        })?;
        spaces.count(&request, reached);
        for (&slot, matrix) in self.matrices.iter().zip(rows.as_chunks::<8>().0) {
            let pairs = if self.transposes {
                let element =
                    |row: usize, column: usize| u32::from(u16::from_le_bytes(matrix[row].as_chunks().0[column]));
                each_lane(|lane| element(lane % 4 * 2, lane / 4) | element(lane % 4 * 2 + 1, lane / 4) << 16)
            } else {
                each_lane(|lane| u32::from_le_bytes(matrix.as_flattened().as_chunks().0[lane]))
            };
            registers.set(slot, Mask::MAX, pairs);
        }
        Ok(())
    }
}
