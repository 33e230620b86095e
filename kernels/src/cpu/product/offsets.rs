//! The list of offsets through which a microkernel reads one side of a block.

use std::ops::Range;

use super::matrix::Axes;

/// The next block can usually reuse the list, so a list of evenly spaced offsets is cached.
#[derive(Default)]
pub struct Offsets {
    list: Vec<isize>,
    /// If this is set, the list holds `0, step, 2 * step` and so on.
    step: Option<isize>,
}

impl Offsets {
    /// The first `count` multiples of `step`.
    #[inline(never)]
    pub fn multiples(&mut self, step: isize, count: usize) -> &[isize] {
        if self.step.replace(step) != Some(step) {
            self.list.clear();
        }
        self.list.extend((self.list.len()..count).map(|index| index as isize * step));
        &self.list[..count]
    }

    /// The offsets of a range of the axes' points.
    pub fn of(&mut self, axes: &Axes, range: Range<usize>) -> &[isize] {
        self.step = None;
        axes.list_offsets(range, &mut self.list);
        &self.list
    }

    /// Like [`Self::of`], but returns a base offset and a list relative to it, so that the list can be reused.
    pub fn relative(&mut self, axes: &Axes, range: Range<usize>) -> (isize, &[isize]) {
        if axes.is_linear() {
            (range.start as isize * axes.step(), self.multiples(axes.step(), range.len()))
        } else {
            (0, self.of(axes, range))
        }
    }
}
