//! Quantized weights, which a product decodes as it reads them: in registers for a GEMV, and otherwise as it packs.

use std::mem::MaybeUninit;

use super::f32_microkernels;
use super::gemv::{AHEAD_BYTES, Gemv};
use super::matrix::parts;
use super::microkernels::{Microkernels, with_constant};
use crate::cpu::copy::{Size, Strided, array_of};
use crate::cpu::element::Number;
use crate::cpu::simd::{Level, Simd, Vector, prefetch, with_simd};
use crate::{DType, Quantization};

const GROUP: usize = Quantization::GROUP;
/// The rows and columns that are decoded at a time, so that they stay in the L1 cache until they are packed.
const DECODED: Size = [8, 16 * GROUP];
/// The lines that a GEMV multiplies at a time, and the most groups that it takes of each.
const LINES: usize = 4;
const MAX_GROUPS: usize = 64;

/// A block of such weights is addressed as if each took one byte, from `codes` on.
#[derive(Clone, Copy)]
pub struct Quantized {
    pub quantization: Quantization,
    pub codes: *const u8,
    pub scales: *const u8,
    pub scale_dtype: DType,
    pub level: Level,
}

/// Evaluates `$body` with the level's `$simd`, and `$nibbles` as a constant.
macro_rules! with_decoder {
    ($weights:expr, $simd:ident, $nibbles:ident => $body:expr) => {
        with_simd!($weights.level, $simd => {
            with_constant!(HALVINGS = usize::from($weights.quantization == Quantization::Nibbles); 0 1 => {
                const $nibbles: bool = HALVINGS == 1;
                $body
            })
        })
    };
}

impl Quantized {
    /// The number of the weight at this address.
    pub fn position(&self, address: *const u8) -> usize {
        address.addr().wrapping_sub(self.codes.addr())
    }

    /// Decodes a block.
    ///
    /// # Safety
    /// Both blocks are in bounds.
    pub unsafe fn copy<T: Number>(
        &self,
        microkernels: &dyn Microkernels<T>,
        from: Strided<u8>,
        to: Strided<T>,
        size: Size,
    ) {
        let (from, to, [rows, columns]) = if from.steps[0] == 1 {
            (from.transposed(), to.transposed(), [size[1], size[0]])
        } else {
            (from, to, size)
        };
        // Rows are decoded together if their groups line up, and columns if they are neighbours.
        let height = if from.steps[0] % GROUP as isize == 0 { DECODED[0] } else { 1 };
        let width = if from.steps[1] == 1 { DECODED[1] } else { 1 };
        let mut room = MaybeUninit::<[[f32; DECODED[1] + GROUP]; DECODED[0]]>::uninit();
        let decoded = Strided::rows(room.as_mut_ptr().cast::<f32>(), DECODED[1] + GROUP);
        for rows in parts(0..rows, height) {
            for columns in parts(0..columns, width) {
                let skipped = self.position(from.at(rows.start, columns.start)) % GROUP;
                let groups = [rows.len(), (skipped + columns.len()).div_ceil(GROUP)];
                let (part, to) = (decoded.starting_at(0, skipped).cast(), to.starting_at(rows.start, columns.start));
                // SAFETY: a launch's operands have whole groups, and the room holds those of this part.
                unsafe {
                    self.decode(from.starting_at(rows.start, columns.start), groups, decoded);
                    microkernels.convert(DType::F32, part, to, [rows.len(), columns.len()]);
                }
            }
        }
    }

    /// Converts to f32 the scales of some rows of groups, the first of which holds the start of `from`.
    ///
    /// # Safety
    /// The groups are in bounds, and `to` has room for their scales.
    #[inline(always)]
    unsafe fn read_scales(&self, from: Strided<u8>, groups: Size, to: *mut f32) {
        let start = self.scales.wrapping_add(self.position(from.start) / GROUP * self.scale_dtype.bytes()).cast_mut();
        let scales = Strided { start, steps: [from.steps[0] / GROUP as isize, 1] };
        // SAFETY: as the caller promises.
        unsafe { f32_microkernels(self.level).convert(self.scale_dtype, scales, Strided::rows(to, groups[1]), groups) };
    }

    /// The codes of the group that holds a weight.
    #[inline(always)]
    fn group_at(&self, address: *const u8) -> *const u8 {
        self.codes.wrapping_add(self.position(address) / GROUP * self.quantization.group_bytes())
    }

    /// # Safety
    /// The groups are in bounds, and `to` has room for them. They are no more than cover [`DECODED`].
    unsafe fn decode(&self, from: Strided<u8>, groups @ [rows, columns]: Size, to: Strided<f32>) {
        let mut room = MaybeUninit::<[[f32; DECODED[1] / GROUP + 1]; DECODED[0]]>::uninit();
        let scales = room.as_mut_ptr().cast::<f32>();
        // SAFETY: as the caller promises.
        unsafe {
            self.read_scales(from, groups, scales);
            with_decoder!(self, S, NIBBLES => S::enable(#[inline(always)] || {
                for row in 0..rows {
                    let codes = self.group_at(from.at(row, 0));
                    for group in 0..columns {
                        let (scale, to) = (Vector::splat(*scales.add(row * columns + group)), to.at(row, group * GROUP));
                        each_vector::<<S as Simd>::F32, NIBBLES>(codes, group, #[inline(always)] |at, integers| {
                            integers.mul(scale).store(to.add(at));
                        });
                    }
                }
            }));
        }
    }

    /// Computes a dot product for each column.
    ///
    /// # Safety
    /// The three blocks are in bounds. The right one is contiguous along the depth, and its lines are whole groups.
    pub unsafe fn dots(&self, gemv: Gemv<f32>) {
        let mut room = MaybeUninit::<[[f32; MAX_GROUPS]; LINES]>::uninit();
        let scales = room.as_mut_ptr().cast::<f32>();
        with_decoder!(self, S, NIBBLES => with_constant!(ROWS = gemv.rows; 1 2 3 4 => S::enable(#[inline(always)] || {
            for lines in parts(0..gemv.columns, LINES) {
                for groups in parts(0..gemv.depth / GROUP, MAX_GROUPS) {
                    let right = gemv.right.starting_at(lines.start, groups.start * GROUP);
                    let (left, sums) = (gemv.left.starting_at(0, groups.start * GROUP), gemv.sums.starting_at(0, lines.start));
                    let part = Gemv { left, right, sums, columns: lines.len(), depth: groups.len() * GROUP, ..gemv };
                    // SAFETY: it is a part of the whole, and the room holds its scales.
                    unsafe {
                        self.read_scales(right, [lines.len(), groups.len()], scales);
                        self.few_dots::<<S as Simd>::F32, NIBBLES, ROWS>(part, scales);
                    }
                }
            }
        })));
    }

    /// # Safety
    /// As for [`Self::dots`], with `ROWS` rows and at most [`LINES`] columns, whose scales are in rows at `scales`.
    #[inline(always)]
    unsafe fn few_dots<V: Vector<Lane = f32>, const NIBBLES: bool, const ROWS: usize>(
        &self,
        gemv: Gemv<f32>,
        scales: *const f32,
    ) {
        let (groups, zero, bytes) = (gemv.depth / GROUP, V::splat(0.0), if NIBBLES { GROUP / 2 } else { GROUP });
        // Lines past the last repeat it, and their sums are dropped.
        let lines: [_; LINES] = array_of(|line| line.min(gemv.columns - 1));
        let codes: [_; LINES] = array_of(|line| self.group_at(gemv.right.at(lines[line], 0)));
        let scales: [_; LINES] = array_of(|line| scales.wrapping_add(lines[line] * groups));
        // The lines usually follow each other, so what comes after them is read next.
        let (mut sums, ahead) = ([[zero; ROWS]; LINES], codes[LINES - 1].wrapping_add(groups * bytes + AHEAD_BYTES));
        // SAFETY: every access is inside the blocks.
        unsafe {
            for group in 0..groups {
                prefetch(ahead.wrapping_add(group * LINES * bytes));
                if !NIBBLES {
                    prefetch(ahead.wrapping_add(group * LINES * bytes + 2 * bytes));
                }
                for line in 0..LINES {
                    let mut unscaled = [zero; ROWS];
                    each_vector::<V, NIBBLES>(
                        codes[line],
                        group,
                        #[inline(always)]
                        |at, integers| {
                            for row in 0..ROWS {
                                let factors = V::load(gemv.left.at(row, 0).add(group * GROUP + at));
                                unscaled[row] = integers.mul_add(factors, unscaled[row]);
                            }
                        },
                    );
                    for row in 0..ROWS {
                        sums[line][row] = unscaled[row].mul_add(V::splat(*scales[line].add(group)), sums[line][row]);
                    }
                }
            }
            for line in 0..LINES {
                for row in 0..if line < gemv.columns { ROWS } else { 0 } {
                    *gemv.sums.at(row, line) += sums[line][row].sum();
                }
            }
        }
    }
}

/// Calls `visit` with each vector of a group's integers, and its position in the group.
///
/// # Safety
/// The group with this number, counted from `codes`, can be read.
#[inline(always)]
unsafe fn each_vector<V: Vector, const NIBBLES: bool>(codes: *const u8, group: usize, mut visit: impl FnMut(usize, V)) {
    let bytes = if NIBBLES { GROUP / 2 } else { GROUP };
    for vector in 0..bytes / V::LANES {
        let (at, from) = (vector * V::LANES, codes.wrapping_add(group * bytes + vector * V::LANES));
        if NIBBLES {
            // SAFETY: as the caller promises.
            let [low, high] = unsafe { V::load_nibbles(from) };
            visit(at, low);
            visit(at + bytes, high);
        } else {
            // SAFETY: as the caller promises.
            visit(at, unsafe { V::load_i8(from.cast()) });
        }
    }
}
