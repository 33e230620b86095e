//! Copies a strided block, converting each element. This loads and stores tiles, and packs the operands of products.

use std::mem::transmute_copy;
use std::ops::Range;

use super::buffer::CACHE_LINE;
use super::element::Copied;
use super::simd::{SQUARE, Simd, Vector, prefetch};

/// How many elements a vectorised loop takes at a time.
pub const CHUNK: usize = 16;

pub type Chunk<T> = [T; CHUNK];

/// `[rows, columns]`
pub type Size = [usize; 2];

/// Where the elements of a block lie. They need not be aligned.
pub struct Strided<T> {
    pub start: *mut T,
    /// The distances, in elements, from one row to the next and from one column to the next.
    pub steps: [isize; 2],
}

impl<T> Clone for Strided<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Strided<T> {}

impl<T> Strided<T> {
    /// Contiguous rows that start `row_step` apart.
    #[inline(always)]
    pub fn rows(start: *mut T, row_step: usize) -> Self {
        Self { start, steps: [row_step as isize, 1] }
    }

    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.steps[0] + column as isize * self.steps[1])
    }

    #[inline(always)]
    pub fn starting_at(self, row: usize, column: usize) -> Self {
        Self { start: self.at(row, column), ..self }
    }

    #[inline(always)]
    pub fn transposed(self) -> Self {
        Self { steps: [self.steps[1], self.steps[0]], ..self }
    }

    /// Reinterprets the block as elements of another type. The steps stay the same, and now count those elements.
    #[inline(always)]
    pub fn cast<U>(self) -> Strided<U> {
        Strided { start: self.start.cast(), steps: self.steps }
    }

    /// Whether the rows follow each other with no gap, so that the block can be treated as one long row.
    #[inline(always)]
    pub fn is_flat(self, [rows, columns]: Size) -> bool {
        rows == 1 || self.steps[0] == self.steps[1] * columns as isize
    }

    #[inline(always)]
    pub fn is_uniform(self, [rows, columns]: Size) -> bool {
        (rows == 1 || self.steps[0] == 0) && (columns == 1 || self.steps[1] == 0)
    }

    #[inline(always)]
    pub fn prefetch(self, size: Size) {
        let (block, [rows, columns]) =
            if self.steps[1] == 1 { (self, size) } else { (self.transposed(), [size[1], size[0]]) };
        if block.steps[1] == 1 {
            for row in 0..if block.steps[0] == 0 { 1 } else { rows } {
                for line in 0..(columns * size_of::<T>()).div_ceil(CACHE_LINE) {
                    prefetch(block.at(row, 0).wrapping_byte_add(line * CACHE_LINE));
                }
            }
        }
    }
}

/// Like `array::from_fn`, but it is sure to be inlined, and gives the compiler far less code to optimize.
#[inline(always)]
pub fn array_of<T: Copy, const N: usize>(item: impl Fn(usize) -> T) -> [T; N] {
    let mut array = [const { std::mem::MaybeUninit::uninit() }; N];
    let mut index = 0;
    while index < N {
        array[index].write(item(index));
        index += 1;
    }
    // SAFETY: the loop wrote every item.
    unsafe { array.as_ptr().cast::<[T; N]>().read() }
}

/// Builds a chunk by calling `lane` with each index.
#[inline(always)]
pub fn lanes<T: Copy>(lane: impl Fn(usize) -> T) -> Chunk<T> {
    array_of(lane)
}

/// Yields the indices of a loop over chunks. The `black_box` keeps the compiler from vectorising across chunks, which
/// would need gathers.
#[inline(always)]
pub fn chunk_indices(indices: Range<usize>) -> impl Iterator<Item = usize> {
    indices.inspect(|_| std::hint::black_box(()))
}

/// Yields the start of each chunk that is needed to cover `points`. The last chunk may overlap the one before it, so
/// that it ends with the last point.
#[inline(always)]
pub fn chunk_starts(points: usize) -> impl Iterator<Item = usize> {
    let last = points.saturating_sub(CHUNK);
    chunk_indices(0..last.div_ceil(CHUNK) + 1).map(move |index| (index * CHUNK).min(last))
}

/// Copies a block, passing each element through `convert`. The fast paths bypass `convert`, so from f32 to f32 it must
/// be the identity, and between f32 and f16 it must be the usual conversion.
///
/// # Safety
/// Both blocks are in bounds, and they are either the same memory or disjoint.
#[inline(always)]
pub unsafe fn copy_block<S: Simd, A: Copied, B: Copied>(
    mut from: Strided<A>,
    mut to: Strided<B>,
    mut size: Size,
    convert: impl Fn(A) -> B + Copy,
) {
    if from.is_flat(size) && to.is_flat(size) {
        size = [1, size[0] * size[1]];
    } else if size[1] == 1 || (to.steps[0] == 1 && to.steps[1] != 1 && size[0] >= SQUARE) {
        (from, to, size) = (from.transposed(), to.transposed(), [size[1], size[0]]);
    }
    let [rows, columns] = size;
    // SAFETY: each way of copying stays inside the blocks.
    unsafe {
        if to.steps[1] == 1 && from.steps[1] == 1 && columns >= CHUNK {
            for_each_chunk(
                to,
                size,
                #[inline(always)]
                |row, column| {
                    let chunk = from.at(row, 0).add(column).cast::<Chunk<A>>().read_unaligned();
                    converted::<S, A, B>(chunk, convert)
                },
            );
        } else if to.steps[1] == 1 && from.steps[1] == 0 && columns >= CHUNK {
            for_each_chunk(
                to,
                size,
                #[inline(always)]
                |row, _| [convert(from.at(row, 0).read_unaligned()); CHUNK],
            );
        } else if to.steps[1] == 1 && from.steps[0] == 0 && rows > 1 && columns >= CHUNK {
            copy_scalar(from, to, [1, columns], convert);
            repeat_first_row::<S, B>(to, size);
        } else if const { A::IS_F32 && B::IS_F32 } && to.steps[1] == 1 && from.steps[1] == -1 && columns >= CHUNK {
            for_each_chunk(
                to,
                size,
                #[inline(always)]
                |row, column| {
                    let chunk = from.at(row, column + CHUNK - 1).cast::<Chunk<B>>().read_unaligned();
                    lanes(
                        #[inline(always)]
                        |lane| chunk[CHUNK - 1 - lane],
                    )
                },
            );
        } else if const { A::IS_F32 && B::IS_F32 } && to.steps[1] == 1 && from.steps[1] == 2 && columns >= CHUNK {
            for_each_chunk(
                to,
                size,
                #[inline(always)]
                |row, column| transmute_copy(&alternate::<S>(from.at(row, column).cast())),
            );
        } else if const { A::IS_F32 && B::IS_F32 }
            && to.steps[1] == 1
            && from.steps[0] == 1
            && rows >= SQUARE
            && columns >= SQUARE
        {
            transpose::<S>(from.cast(), to.cast(), size);
        } else {
            copy_scalar(from, to, size, convert);
        }
    }
}

/// Copies the first row of a block to the others. It is not inlined, so that all conversions to `T` share it.
///
/// # Safety
/// The block is in bounds, and its rows are contiguous and at least a chunk long.
#[inline(never)]
unsafe fn repeat_first_row<S: Simd, T>(block: Strided<T>, [rows, columns]: Size) {
    S::enable(
        // SAFETY: as the caller promises.
        #[inline(always)]
        || unsafe {
            for_each_chunk(
                block.starting_at(1, 0),
                [rows - 1, columns],
                #[inline(always)]
                |_, column| block.start.add(column).cast::<Chunk<T>>().read_unaligned(),
            );
        },
    );
}

/// Converts a chunk, with the machine's own f16 instructions if it has them.
#[inline(always)]
fn converted<S: Simd, A: Copied, B: Copied>(chunk: Chunk<A>, convert: impl Fn(A) -> B) -> Chunk<B> {
    if const { A::IS_F16 && B::IS_F32 } {
        // SAFETY: these are the same types.
        unsafe { transmute_copy(&S::widen_f16(transmute_copy(&chunk))) }
    } else if const { A::IS_F32 && B::IS_F16 } {
        // SAFETY: these are the same types.
        unsafe { transmute_copy(&S::narrow_to_f16(transmute_copy(&chunk))) }
    } else {
        lanes(
            #[inline(always)]
            |lane| convert(chunk[lane]),
        )
    }
}

/// Loads a chunk from every second f32.
#[inline(always)]
unsafe fn alternate<S: Simd>(from: *const f32) -> Chunk<f32> {
    let mut chunk = [0.0; CHUNK];
    for lane in (0..CHUNK).step_by(S::F32::LANES) {
        // SAFETY: the caller vouches for the elements, and a chunk is whole vectors.
        unsafe { S::F32::load_alternate(from.add(2 * lane)).store(chunk.as_mut_ptr().add(lane)) };
    }
    chunk
}

/// Fills a block whose rows are at least a chunk long. The last chunk of each row overlaps the one before it, so that
/// it stays in bounds.
#[inline(always)]
unsafe fn for_each_chunk<T>(to: Strided<T>, [rows, columns]: Size, chunk: impl Fn(usize, usize) -> Chunk<T>) {
    for row in 0..rows {
        for index in chunk_indices(0..columns.div_ceil(CHUNK)) {
            let column = (index * CHUNK).min(columns - CHUNK);
            // SAFETY: the chunk is inside the block.
            unsafe { to.at(row, 0).add(column).cast::<Chunk<T>>().write_unaligned(chunk(row, column)) };
        }
    }
}

#[inline(always)]
unsafe fn transpose<S: Simd>(from: Strided<f32>, to: Strided<f32>, [rows, columns]: Size) {
    for across in 0..columns.div_ceil(SQUARE) {
        for down in 0..rows.div_ceil(SQUARE) {
            let (row, column) = ((down * SQUARE).min(rows - SQUARE), (across * SQUARE).min(columns - SQUARE));
            // SAFETY: the square is inside the blocks.
            unsafe { S::transpose(from.starting_at(row, column), to.starting_at(row, column)) };
        }
    }
}

/// Copies one element at a time. No SIMD level does this faster, so it is compiled once for all of them.
#[inline(never)]
unsafe fn copy_scalar<A: Copy, B>(from: Strided<A>, to: Strided<B>, [rows, columns]: Size, convert: impl Fn(A) -> B) {
    if columns < SQUARE && columns < rows {
        // SAFETY: they are the same blocks.
        return unsafe { copy_scalar(from.transposed(), to.transposed(), [columns, rows], convert) };
    }
    for row in 0..rows {
        for column in 0..columns {
            // SAFETY: the element is inside the blocks.
            unsafe { to.at(row, column).write_unaligned(convert(from.at(row, column).read_unaligned())) };
        }
    }
}
