//! Views an operand as a matrix. Each of its two sides may be made of several strided axes.

use std::ops::Range;

use super::blocks::Block;
use super::epilogue::Side;
use super::prefetch::Region;
use super::quantized::Quantized;
use crate::cpu::LaunchContext;
use crate::cpu::copy::{Size, Strided};
use crate::cpu::element::Number;
use crate::{Contraction, DType, Dim, Operand, Scalar};

/// Several axes that one index runs through, in row-major order. A *run* is a stretch of indices that are one constant
/// step apart in memory.
#[derive(Clone, Copy)]
pub struct Axes<'a> {
    extents: &'a [Dim],
    strides: &'a [Dim],
    numbers: &'a [Scalar],
    len: usize,
    step: isize,
    run_length: usize,
    /// The axis that leads from one run to the next.
    between_runs: Axis,
}

#[derive(Clone, Copy)]
struct Axis {
    extent: usize,
    stride: isize,
}

/// Cuts `range` wherever it crosses a multiple of `length`.
pub fn runs(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    let run_from = move |start: usize| (start < range.end).then(|| start..range.end.min((start / length + 1) * length));
    std::iter::successors(run_from(range.start), move |run| run_from(run.end))
}

/// Cuts `range` into parts of `length`. The last one may be shorter.
pub fn parts(range: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(length).map(move |start| start..range.end.min(start + length))
}

impl<'a> Axes<'a> {
    /// No axes, and so one point.
    const SINGLE: Self = Self {
        extents: &[],
        strides: &[],
        numbers: &[],
        len: 1,
        step: 0,
        run_length: 1,
        between_runs: Axis { extent: 1, stride: 0 },
    };

    /// `strides` has one entry for each extent. Any further entries are ignored.
    #[inline(never)]
    pub fn new(extents: &'a [Dim], strides: &'a [Dim], numbers: &'a [Scalar]) -> Self {
        let mut axes = Self { extents, strides: &strides[..extents.len()], numbers, ..Self::SINGLE };
        for axis @ Axis { extent, stride } in axes.inner_first() {
            if axes.len == 1 {
                axes.step = stride;
            }
            if axes.is_linear() && (extent == 1 || stride == axes.step.wrapping_mul(axes.len as isize)) {
                axes.run_length *= extent;
            } else if axes.is_linear() {
                axes.between_runs = axis;
            }
            axes.len *= extent;
        }
        axes
    }

    /// `len` points that are `step` apart.
    pub fn linear(len: usize, step: isize) -> Self {
        Self { len, step, run_length: len, ..Self::SINGLE }
    }

    fn inner_first(self) -> impl Iterator<Item = Axis> {
        self.extents.iter().zip(self.strides).rev().map(|(extent, stride)| Axis {
            extent: extent.resolve(self.numbers) as usize,
            stride: stride.resolve(self.numbers) as isize,
        })
    }

    pub fn len(self) -> usize {
        self.len
    }

    /// The distance in memory between neighbours within a run.
    pub fn step(self) -> isize {
        self.step
    }

    /// The length of a run: the product of as many inner axes as one step leads through.
    pub fn run_length(self) -> usize {
        self.run_length
    }

    /// Whether all the indices form a single run.
    pub fn is_linear(self) -> bool {
        self.run_length == self.len
    }

    pub fn is_contiguous(self) -> bool {
        self.is_linear() && self.step == 1
    }

    #[inline]
    pub fn offset(&self, index: usize) -> isize {
        if index < self.run_length { index as isize * self.step } else { self.offset_by_division(index) }
    }

    #[inline(never)]
    fn offset_by_division(&self, mut index: usize) -> isize {
        let mut offset = 0;
        for Axis { extent, stride } in self.inner_first() {
            let (rest, position) = if index < extent.max(1) { (0, index) } else { (index / extent, index % extent) };
            (index, offset) = (rest, offset + position as isize * stride);
        }
        offset
    }

    /// The greatest offset. It is meaningless if an axis is empty.
    fn reach(self) -> isize {
        self.inner_first().map(|axis| axis.stride.max(0) * (axis.extent as isize - 1)).sum()
    }

    /// Cuts `range` into runs, and yields each with the offset at which it starts.
    #[inline]
    pub fn runs(&self, mut range: Range<usize>) -> impl Iterator<Item = (Range<usize>, isize)> {
        // Moving to the next run is one addition. Divisions are needed only when the axis `between_runs` wraps around.
        let (mut offset, mut runs_left) = (0, 0);
        std::iter::from_fn(move || {
            let (start, mut skipped) = (range.clone().next()?, 0);
            offset += self.between_runs.stride;
            if runs_left == 0 {
                let run = if start < self.run_length { 0 } else { start / self.run_length };
                (offset, skipped) = (self.offset(run * self.run_length), start - run * self.run_length);
                runs_left = self.between_runs.extent - if run == 0 { 0 } else { run % self.between_runs.extent };
            }
            (range.start, runs_left) = (range.end.min(start - skipped + self.run_length), runs_left - 1);
            Some((start..range.start, offset + skipped as isize * self.step))
        })
    }

    pub fn offsets(&self) -> Vec<isize> {
        let mut offsets = Vec::new();
        self.list_offsets(0..self.len, &mut offsets);
        offsets
    }

    /// Replaces `offsets` with those of `range`.
    #[inline(never)]
    pub fn list_offsets(&self, range: Range<usize>, offsets: &mut Vec<isize>) {
        offsets.clear();
        for (run, offset) in self.runs(range) {
            offsets.extend((0..run.len() as isize).map(|index| offset + index * self.step));
        }
    }
}

/// A batch of matrices, all of whose elements are in bounds. A *line* is a row of the left operand or a column of the
/// right one. Each element of a product is a sum along the `depth` of one line from each.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub(super) start: *const u8,
    /// The element at the highest address, in any batch.
    pub last: *const u8,
    pub dtype: DType,
    pub encoding: Encoding,
    pub batch: Axes<'a>,
    pub lines: Axes<'a>,
    pub depth: Axes<'a>,
}

/// What a matrix's elements are. Only plain ones can be read without packing them, except by a GEMV.
#[derive(Clone, Copy)]
pub enum Encoding {
    Plain,
    Quantized(Quantized),
    /// [Pairs](super::pairs) of bf16s, whose second is this many elements after their first.
    Pairs(isize),
}

// SAFETY: nothing writes an operand during a launch.
unsafe impl Sync for Matrix<'_> {}

impl<'a> Matrix<'a> {
    /// The operand's first `batch` axes are the kernel's. `sides` describes the lines and the depth: each has its
    /// extents, and the index of its first stride in the operand.
    ///
    /// # Safety
    /// The launch's kernel reads this operand over those axes.
    pub unsafe fn new(
        launch: &'a LaunchContext,
        operand: &'a Operand,
        batch: usize,
        sides: [(&'a [Dim], usize); 2],
    ) -> Self {
        let (numbers, dtype) = (launch.numbers, launch.kernel().inputs[operand.input]);
        let axes = |(extents, first): (&'a [Dim], usize)| Axes::new(extents, &operand.at.strides[first..], numbers);
        let ([lines, depth], batch) = (sides.map(axes), axes((&launch.kernel().axes[..batch], 0)));
        let at =
            |offset: isize| launch.inputs[operand.input].wrapping_offset(offset.wrapping_mul(dtype.bytes() as isize));
        let first = operand.at.offset.resolve(numbers) as isize;
        let last = at(first + batch.reach() + lines.reach() + depth.reach());
        let encoding = launch.kernel().quantization(operand).zip(operand.scales).map_or(
            Encoding::Plain,
            |(quantization, input)| {
                let (scales, scale_dtype, level) =
                    (launch.inputs[input], launch.kernel().inputs[input], launch.compiled.level);
                Encoding::Quantized(Quantized { quantization, codes: at(0), scales, scale_dtype, level })
            },
        );
        Self { start: at(first), last, dtype, encoding, batch, lines, depth }
    }

    /// Views `elements` as one matrix of `[lines, depth]`. It is row-major, or column-major if it `is_transposed`.
    pub fn dense<T: Number>(elements: &'a [T], [lines, depth]: Size, is_transposed: bool) -> Self {
        assert_eq!(elements.len(), lines * depth);
        let [down, across] = if is_transposed { [1, lines] } else { [depth, 1] }.map(usize::cast_signed);
        Self {
            start: elements.as_ptr().cast(),
            last: elements.as_ptr_range().end.wrapping_sub(1).cast(),
            dtype: T::DTYPE,
            encoding: Encoding::Plain,
            batch: Axes::SINGLE,
            lines: Axes::linear(lines, down),
            depth: Axes::linear(depth, across),
        }
    }

    /// One matrix of the batch, as a batch of one.
    pub fn in_batch(self, index: usize) -> Self {
        let start = self.start.wrapping_offset(self.batch.offset(index) * self.dtype.bytes() as isize);
        Self { start, batch: Axes::SINGLE, ..self }
    }

    pub fn transposed(self) -> Self {
        Self { lines: self.depth, depth: self.lines, ..self }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.encoding, Encoding::Plain)
    }

    pub fn start<T>(&self) -> *const T {
        self.start.cast()
    }

    /// The memory of a block, if that is worth prefetching.
    pub fn region(&self, lines: Range<usize>, depth: Range<usize>) -> Option<Region> {
        let sides = [(&self.lines, lines), (&self.depth, depth)];
        self.is_plain().then(|| Region::of(self.start, self.dtype.bytes(), sides)).flatten()
    }

    /// The strided block that starts at this element. It is valid to the end of the element's runs, and its steps are
    /// in elements of the dtype.
    pub fn block(&self, line: usize, depth: usize) -> Strided<u8> {
        self.block_at(self.lines.offset(line) + self.depth.offset(depth))
    }

    pub fn block_at(&self, offset: isize) -> Strided<u8> {
        let start = self.start.wrapping_offset(offset * self.dtype.bytes() as isize).cast_mut();
        Strided { start, steps: [self.lines.step(), self.depth.step()] }
    }
}

/// One operand of a contraction, and the kernel's axes that its lines run along.
pub struct Factor<'a> {
    pub matrix: Matrix<'a>,
    pub axes: Range<usize>,
}

impl<'a> Factor<'a> {
    /// The contraction's left and right operands.
    ///
    /// # Safety
    /// The contraction is the form of the launch's kernel.
    pub unsafe fn both(launch: &'a LaunchContext, contraction: &'a Contraction) -> [Self; 2] {
        let (Contraction { batch, rows, depth, lhs, rhs, .. }, all) = (contraction, &launch.kernel().axes);
        [(lhs, *batch..batch + rows), (rhs, batch + rows..all.len())].map(|(operand, axes)| {
            let sides = [(&all[axes.clone()], axes.start), (&depth[..], all.len())];
            // SAFETY: a contraction reads each operand over the batch, its own lines and the depth.
            Self { matrix: unsafe { Matrix::new(launch, operand, *batch, sides) }, axes }
        })
    }

    pub fn block(&self, batch: usize, lines: Range<usize>, depth: Range<usize>) -> Block<'a> {
        Block { matrix: self.matrix.in_batch(batch), lines, depth }
    }

    pub fn side(&self, points: Range<usize>) -> Side {
        Side { axes: self.axes.clone(), points }
    }
}
