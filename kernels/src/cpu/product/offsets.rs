//! The list of offsets through which a loop reads one side of a block.

use std::ops::Range;

use super::matrix::Axes;

/// One block's list mostly serves the next too, so it is kept where that is easy to tell.
#[derive(Default)]
pub struct Offsets {
    list: Vec<isize>,
    /// If set, the list is its first multiples.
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

    /// As [`Self::of`], with a part that they have in common taken out and returned first.
    pub fn relative(&mut self, axes: &Axes, range: Range<usize>) -> (isize, &[isize]) {
        if axes.is_linear() {
            (range.start as isize * axes.step(), self.multiples(axes.step(), range.len()))
        } else {
            (0, self.of(axes, range))
        }
    }
}
