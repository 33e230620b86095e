//! An operand as a matrix, each of whose two sides may be several strided axes.

use std::ops::Range;

use crate::cpu::Launch;
use crate::cpu::copy::{CHUNK, Strided};
use crate::cpu::element::Number;
use crate::{DType, Dim, Operand, Scalar};

/// Axes that are counted through as one, in row-major order.
#[derive(Clone, Copy)]
pub struct Axes<'a> {
    pub extents: &'a [Dim],
    pub strides: &'a [Dim],
    pub numbers: &'a [Scalar],
}

/// Cuts `range` wherever it crosses a multiple of `length`.
pub fn runs(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let run_from = move |start: usize| (start < range.end).then(|| start..range.end.min((start / length + 1) * length));
    std::iter::successors(run_from(range.start), move |run| run_from(run.end))
}

/// Cuts `range` into parts of `length`, and what is left.
pub fn parts(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(length).map(move |start| start..range.end.min(start + length))
}

impl Axes<'_> {
    pub fn len(self) -> usize {
        self.extents.iter().map(|extent| extent.resolve(self.numbers) as usize).product()
    }

    /// The stride of the innermost axis.
    pub fn step(self) -> isize {
        self.strides.last().map_or(0, |stride| stride.resolve(self.numbers) as isize)
    }

    /// The extent of the innermost axis.
    pub fn run_length(self) -> usize {
        self.extents.last().map_or(1, |extent| extent.resolve(self.numbers) as usize)
    }

    /// Whether one step leads through all of it.
    pub fn is_linear(self) -> bool {
        self.run_length() == self.len()
    }

    pub fn is_contiguous(self) -> bool {
        self.is_linear() && self.step() == 1
    }

    pub fn offset(self, mut index: usize) -> isize {
        let mut offset = 0;
        for (extent, stride) in self.extents.iter().zip(self.strides).rev() {
            let extent = extent.resolve(self.numbers) as usize;
            let (rest, position) = if index < extent.max(1) { (0, index) } else { (index / extent, index % extent) };
            (index, offset) = (rest, offset + position as isize * stride.resolve(self.numbers) as isize);
        }
        offset
    }

    /// The parts of `range` that one step leads through.
    pub fn runs(self, range: Range<usize>) -> impl Iterator<Item = Range<usize>> + Clone {
        runs(range, self.run_length())
    }

    /// Replaces `offsets` with those of `range`.
    pub fn list_offsets(self, range: Range<usize>, offsets: &mut Vec<isize>) {
        offsets.clear();
        for run in self.runs(range) {
            let (first, step) = (self.offset(run.start), self.step());
            offsets.extend((0..run.len() as isize).map(|index| first + index * step));
        }
    }
}

/// Every element is in bounds. A product sums along the `depth` of one line from each of two matrices.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    start: *const u8,
    pub dtype: DType,
    pub batch: Axes<'a>,
    pub lines: Axes<'a>,
    pub depth: Axes<'a>,
}

// SAFETY: nothing writes an operand during a launch.
unsafe impl Sync for Matrix<'_> {}

impl<'a> Matrix<'a> {
    /// The operand's first `batch` axes are the kernel's. Each side is its extents and the position of its strides.
    pub fn new(launch: &'a Launch, operand: &'a Operand, batch: usize, sides: [(&'a [Dim], usize); 2]) -> Self {
        let (numbers, dtype) = (launch.numbers, launch.kernel().inputs[operand.input]);
        let axes = |(extents, first): (&'a [Dim], usize)| Axes {
            extents,
            strides: &operand.at.strides[first..][..extents.len()],
            numbers,
        };
        let ([lines, depth], batch) = (sides.map(axes), axes((&launch.kernel().axes[..batch], 0)));
        Self { start: launch.inputs[operand.input], dtype, batch, lines, depth }
            .shifted(operand.at.offset.resolve(numbers) as isize)
    }

    fn shifted(self, offset: isize) -> Self {
        Self { start: self.start.wrapping_offset(offset * self.dtype.bytes() as isize), ..self }
    }

    pub fn in_batch(self, index: usize) -> Self {
        self.shifted(self.batch.offset(index))
    }

    /// Whether it holds `T`s and its depth is in short runs, as the windows of an image are.
    pub fn has_windows<T: Number>(self) -> bool {
        self.dtype == T::DTYPE && !self.depth.is_linear() && self.depth.run_length() < CHUNK
    }

    pub fn start<T>(self) -> *const T {
        self.start.cast()
    }

    /// The block from this element to the end of its runs. Its steps are in elements of the dtype.
    pub fn block(self, line: usize, depth: usize) -> Strided<u8> {
        let start = self.shifted(self.lines.offset(line) + self.depth.offset(depth)).start.cast_mut();
        Strided { start, steps: [self.lines.step(), self.depth.step()] }
    }
}
