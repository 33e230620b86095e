//! Running sums, products and maxima. A task takes a band of neighbouring columns, or one part of a band's length.

use std::ops::Range;

use super::array::{Array, Input};
use super::{Accumulated, Total, from_total, to_total};
use crate::cpu::element::{Element, Lane, Number};
use crate::cpu::threads::{Tasks, piece};
use crate::cpu::{Interrupt, LaunchContext, Threads};
use crate::extended::Extended;
use crate::{DType, ReduceOp};

const BAND: usize = 1024;
/// With fewer bands than this, the length of a sum is split into parts to make more tasks. The parts do not depend on
/// the number of threads, so neither does the result.
const ENOUGH_BANDS: usize = 16;
const ELEMENTS_IN_PART: usize = 1 << 16;
const STEPS_BETWEEN_POLLS: usize = 1 << 12;

pub(super) fn run<E: Element<Lane: Accumulated>>(launch: &LaunchContext, threads: &Threads, op: ReduceOp) {
    let [outer, length, inner] = [0, 1, 2].map(|axis| launch.extent(axis));
    let (width, bands) = (inner.min(BAND), outer * inner.div_ceil(BAND));
    let span = if op == ReduceOp::Sum && bands < ENOUGH_BANDS { length.min(ELEMENTS_IN_PART / width) } else { length };
    // SAFETY: each task writes its own rows and columns.
    let (input, output) = (Input::<E>::input(launch, 0), unsafe { Array::output(launch, 0) });
    let scan =
        Scan { input, output, length, inner, width, span, parts: length.div_ceil(span), interrupt: launch.interrupt };
    let starts = if scan.parts > 1 { scan.sums_before_parts(threads, bands) } else { Vec::new() };
    threads.parallel_for(bands * scan.parts, 3 * span * width, |tasks| {
        if op == ReduceOp::Sum {
            scan.run_tasks(tasks, Total::<E>::default(), &starts, |sum, element| {
                *sum = sum.plus(to_total(element));
                from_total(*sum)
            });
        } else if op == ReduceOp::Max {
            scan.run_tasks(tasks, f64::NEG_INFINITY.cast::<Total<E>>(), &[], |greatest, element| {
                *greatest = greatest.nan_max(to_total(element));
                from_total(*greatest)
            });
        } else if const { matches!(Total::<E>::DTYPE, DType::F64) } {
            scan.run_tasks(tasks, Extended::from(1.0), &[], |product, element| {
                *product = product.times(to_total(element).cast::<f64>().into());
                from_total(product.to_f64().cast())
            });
        } else {
            scan.run_tasks(tasks, 1_i64, &[], |product, element| {
                *product = product.times(to_total(element).cast());
                from_total(product.cast())
            });
        }
    });
}

struct Scan<'a, E> {
    input: Input<'a, E>,
    output: Array<'a, E>,
    length: usize,
    inner: usize,
    /// The number of columns in a full band.
    width: usize,
    /// The number of steps in a full part.
    span: usize,
    parts: usize,
    interrupt: &'a Interrupt,
}

impl<E: Element<Lane: Accumulated>> Scan<'_, E> {
    /// The rows that a task covers, where a row has `inner` elements, and its columns in those rows.
    fn place(&self, task: usize) -> (Range<usize>, Range<usize>) {
        let (band, steps) = (task / self.parts, piece(task % self.parts, self.span, self.length));
        let across = self.inner.div_ceil(BAND);
        let first = band / across * self.length;
        (first + steps.start..first + steps.end, piece(band % across, BAND, self.inner))
    }

    /// `starts` has the totals before each task, unless there is one part. `take` updates a total with an element, and
    /// gives the result at that element.
    fn run_tasks<T: Copy>(&self, tasks: Tasks, identity: T, starts: &[T], take: impl Fn(&mut T, E) -> E) {
        let mut totals = vec![identity; self.width];
        for task in tasks {
            match self.parts {
                1 => totals.fill(identity),
                _ => totals.copy_from_slice(&starts[task * self.width..][..self.width]),
            }
            self.accumulate(task, &mut totals, &take);
        }
    }

    fn accumulate<T: Copy>(&self, task: usize, totals: &mut [T], take: impl Fn(&mut T, E) -> E) {
        let (rows, columns) = self.place(task);
        if self.inner == 1 {
            let (input, output) = (self.input.part(rows.start, rows.len()), self.output.part(rows.start, rows.len()));
            let mut total = totals[0];
            for first in self.interrupt.until_raised((0..input.len()).step_by(STEPS_BETWEEN_POLLS)) {
                let steps = STEPS_BETWEEN_POLLS.min(input.len() - first);
                let (input, output) = (input.part(first, steps), output.part(first, steps));
                for step in 0..steps {
                    output.set(step, take(&mut total, input.get(step)));
                }
            }
            return;
        }
        for row in self.interrupt.until_raised(rows) {
            let first = row * self.inner + columns.start;
            let (input, output) = (self.input.part(first, columns.len()), self.output.part(first, columns.len()));
            for (column, total) in totals[..columns.len()].iter_mut().enumerate() {
                output.set(column, take(total, input.get(column)));
            }
        }
    }

    /// Computes the starting totals of each task: for each of its `width` columns, the sum of all the earlier parts.
    fn sums_before_parts(&self, threads: &Threads, bands: usize) -> Vec<Total<E>> {
        let mut sums = vec![Total::<E>::default(); bands * self.parts * self.width];
        // SAFETY: each task writes its own sums.
        let shared = unsafe { Array::over(&mut sums) };
        threads.parallel_for(bands * self.parts, self.span * self.width, |tasks| {
            for task in tasks.filter(|task| (task + 1) % self.parts > 0) {
                self.add_part(task, shared.part((task + 1) * self.width, self.width));
            }
        });
        for band in sums.chunks_mut(self.parts * self.width) {
            (self.width..band.len()).for_each(|place| band[place] = band[place].plus(band[place - self.width]));
        }
        sums
    }

    fn add_part(&self, task: usize, sums: Array<Total<E>>) {
        let (rows, columns) = self.place(task);
        if self.inner == 1 {
            return sums.set(0, sum(self.input.part(rows.start, rows.len())));
        }
        for row in rows {
            let input = self.input.part(row * self.inner + columns.start, columns.len());
            (0..input.len()).for_each(|column| sums.set(column, sums.get(column).plus(to_total(input.get(column)))));
        }
    }
}

/// Sums the elements with several accumulators, to hide the latency of an addition.
fn sum<E: Element<Lane: Accumulated>>(elements: Input<E>) -> Total<E> {
    const CHAINS: usize = 8;
    let (mut sums, whole) = ([Total::<E>::default(); CHAINS], elements.len() / CHAINS);
    for group in (0..whole).map(|group| elements.part(group * CHAINS, CHAINS)) {
        sums.iter_mut().enumerate().for_each(|(chain, sum)| *sum = sum.plus(to_total(group.get(chain))));
    }
    let rest = (whole * CHAINS..elements.len()).map(|place| to_total(elements.get(place)));
    sums.into_iter().chain(rest).fold(Total::<E>::default(), Number::plus)
}
