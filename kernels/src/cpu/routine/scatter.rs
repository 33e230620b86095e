//! Scatters. All the writes to one row are made by one thread, in the order of the values.

use super::array::{Array, Input};
use super::{Accumulated, Total, from_total, to_total};
use crate::cpu::element::{Element, Lane, Number};
use crate::cpu::{Interrupt, LaunchContext, Threads};

/// Every thread reads all the positions to find its own targets, so more threads pay off only for rows at least this
/// wide.
const MIN_PARALLEL_WIDTH: usize = 16;
/// How many positions ahead a target is prefetched.
const LOOKAHEAD: usize = 16;

struct Scatter<'a, E> {
    /// They are read as unsigned, so that a negative position is too large for any target.
    positions: Input<'a, usize>,
    values: Input<'a, E>,
    output: Array<'a, E>,
    targets: usize,
    width: usize,
    interrupt: &'a Interrupt,
}

impl<'a, E: Element> Scatter<'a, E> {
    fn new(launch: &LaunchContext<'a>) -> Self {
        let (targets, width) = (launch.extent(0), launch.extent(2));
        let (positions, values) = (Input::input(launch, 0), Input::input(launch, 1));
        // SAFETY: both ways of scattering give each row of the output to one task.
        let output = unsafe { Array::output(launch, 0) };
        Self { positions, values, output, targets, width, interrupt: launch.interrupt }
    }

    #[inline(always)]
    fn row<const IS_WRITABLE: bool>(&self, rows: Array<'a, E, IS_WRITABLE>, row: usize) -> Array<'a, E, IS_WRITABLE> {
        rows.part(row * self.width, self.width)
    }

    /// Makes the writes to the targets whose remainder by `classes`, a power of two, is `class`.
    fn write(&self, class: usize, classes: usize, combine: impl Fn(E, E) -> E) {
        let target_of = |source| {
            Some(self.positions.get(source)).filter(|&target| target < self.targets && target & (classes - 1) == class)
        };
        for source in self.interrupt.until_raised(0..self.positions.len()) {
            if let Some(later) =
                (source + LOOKAHEAD < self.positions.len()).then(|| target_of(source + LOOKAHEAD)).flatten()
            {
                self.row(self.output, later).prefetch();
            }
            let Some(target) = target_of(source) else { continue };
            if self.width == 1 {
                self.output.set(target, combine(self.output.get(target), self.values.get(source)));
            } else {
                let (values, row) = (self.row(self.values, source), self.row(self.output, target));
                (0..self.width).for_each(|column| row.set(column, combine(row.get(column), values.get(column))));
            }
        }
    }
}

/// `E` is any type of the elements' size, since they are only copied.
pub(super) fn replace<E: Element>(launch: &LaunchContext, threads: &Threads) {
    in_order::<E>(launch, threads, |_, new| new);
}

pub(super) fn add<E: Element<Lane: Accumulated>>(launch: &LaunchContext, threads: &Threads) {
    in_order::<E>(launch, threads, |old, new| from_total(to_total(old).plus(to_total(new))));
}

/// Divides the targets into classes. Each task goes through all the values, and writes those of one class.
fn in_order<E: Element>(launch: &LaunchContext, threads: &Threads, combine: impl Fn(E, E) -> E + Sync) {
    let scatter = Scatter::<E>::new(launch);
    let classes = threads.count().min(scatter.width / MIN_PARALLEL_WIDTH + 1).next_power_of_two();
    threads.parallel_for(classes, scatter.values.len() / classes, |tasks| {
        for class in tasks {
            scatter.write(class, classes, &combine);
        }
    });
}

/// A scatter-add that rounds each element only once, after adding all of its values. `order` is the permutation that
/// sorts the positions.
pub(super) fn add_sorted<E: Element<Lane: Accumulated>>(
    launch: &LaunchContext,
    threads: &Threads,
    order: Array<usize>,
) {
    let scatter = Scatter::<E>::new(launch);
    let target_at = |place: usize| scatter.positions.get(order.get(place));
    let starts_group = |&place: &usize| place == 0 || target_at(place - 1) != target_at(place);
    threads.parallel_for(order.len(), 4 + scatter.width, |places| {
        let mut totals = vec![Total::<E>::from_i64(0); scatter.width];
        for first in places.filter(starts_group).filter(|&first| target_at(first) < scatter.targets) {
            let row = scatter.row(scatter.output, target_at(first));
            totals.iter_mut().enumerate().for_each(|(column, total)| *total = to_total(row.get(column)));
            let group = (first..order.len()).take_while(|&place| target_at(place) == target_at(first));
            for place in scatter.interrupt.until_raised(group) {
                let values = scatter.row(scatter.values, order.get(place));
                for (column, total) in totals.iter_mut().enumerate() {
                    *total = total.plus(to_total(values.get(column)));
                }
            }
            totals.iter().enumerate().for_each(|(column, total)| row.set(column, from_total(*total)));
        }
    });
}
