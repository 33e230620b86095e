//! Runs many iterations of a loop of launches, whose buffers have been resolved once.
//!
//! If no point of the launches depends on another point's earlier iterations, the loops are interchanged (temporal
//! tiling): each tile gets all its iterations while it is in the L1 cache, and the threads meet only at the end.

use std::ops::Range;

use super::footprint::Traffic;
use super::grid::{self, Grid};
use super::tile::Frame;
use super::{Compiled, Interrupt, LaunchContext, Threads};
use crate::{Affine, Dim, Fault, Form, Kernel, Node, Scalar};

/// The launches of a loop's body. They name their buffers by *slots*, which are positions in a list.
pub struct LaunchLoop<'a> {
    launches: Vec<Launch<'a>>,
    /// The pairs of slots whose buffers are swapped, in turn, after each iteration.
    swaps: Vec<[usize; 2]>,
    /// For each slot, the lowest one that its buffers ever get to.
    cycles: Vec<usize>,
    /// How many numbers an iteration takes.
    numbers: usize,
}

struct Launch<'a> {
    compiled: &'a Compiled,
    inputs: Vec<usize>,
    outputs: Vec<usize>,
    /// Its share of an iteration's numbers.
    numbers: Range<usize>,
}

/// The extents of a launch's axes, and the strides and the offset of one of its accesses.
type Layout = Vec<i64>;

/// The arguments of [`LaunchLoop::run`].
#[derive(Clone, Copy)]
struct Batch<'a> {
    buffers: &'a [*mut u8],
    numbers: &'a [Scalar],
    launches: usize,
}

// SAFETY: threads share a batch only if each point has elements of its own in every buffer that is written.
unsafe impl Sync for Batch<'_> {}

impl<'a> LaunchLoop<'a> {
    /// Each launch is a kernel with the slots of its inputs and of its outputs. `sources` is a permutation: after an
    /// iteration, each slot takes the buffer of the one that it names.
    pub fn new(launches: impl IntoIterator<Item = (&'a Compiled, [Vec<usize>; 2])>, sources: &[usize]) -> Self {
        let mut numbers = 0;
        let launch = |(compiled, [inputs, outputs]): (&'a Compiled, [Vec<usize>; 2])| {
            numbers += compiled.kernel.numbers.len();
            Launch { compiled, inputs, outputs, numbers: numbers - compiled.kernel.numbers.len()..numbers }
        };
        let launches = launches.into_iter().map(launch).collect();
        let (mut swaps, mut cycles) = (Vec::new(), Vec::from_iter(0..sources.len()));
        for first in 0..sources.len() {
            let mut slot = first;
            while cycles[first] == first && sources[slot] != first {
                swaps.push([slot, sources[slot]]);
                slot = sources[slot];
                cycles[slot] = first;
            }
        }
        Self { launches, swaps, cycles, numbers }
    }

    /// Moves what goes with each slot to where it is an iteration later.
    #[inline]
    pub fn advance<T>(&self, slots: &mut [T]) {
        self.swaps.iter().for_each(|&[a, b]| slots.swap(a, b));
    }

    /// Makes this many launches from the start of an iteration. `numbers` has those of each in turn. It stops at a
    /// fault, and gives that with the position of its launch in the body.
    ///
    /// # Safety
    /// Each launch is as [`Compiled::run`] requires. A buffer that any of them writes overlaps no other slot's.
    pub unsafe fn run(
        &self,
        threads: &Threads,
        buffers: &[*mut u8],
        numbers: &[Scalar],
        launches: usize,
    ) -> Option<(usize, Fault)> {
        let batch = Batch { buffers, numbers, launches };
        if launches > self.launches.len() && self.has_independent_points(numbers) {
            // SAFETY: as the caller promises, and as has just been checked.
            unsafe { self.run_by_tiles(threads, batch) };
            return None;
        }
        self.each_launch(batch, &mut Pointers::default(), |position, inputs, outputs, numbers| {
            // SAFETY: as the caller promises.
            let fault = unsafe { self.launches[position].compiled.run(threads, inputs, outputs, numbers) };
            fault.map(|fault| Some((position, fault))).or(threads.interrupt().is_raised().then_some(None))
        })?
    }

    /// Calls `visit` with each launch's position in the body and its arguments, until that gives a result.
    #[inline(always)]
    fn each_launch<R>(
        &self,
        batch: Batch,
        Pointers { slots, inputs, outputs }: &mut Pointers,
        mut visit: impl FnMut(usize, &[*const u8], &[*mut u8], &[Scalar]) -> Option<R>,
    ) -> Option<R> {
        batch.buffers.clone_into(slots);
        for (iteration, done) in (0..batch.launches).step_by(self.launches.len()).enumerate() {
            for (position, launch) in self.launches.iter().enumerate().take(batch.launches - done) {
                inputs.clear();
                inputs.extend(launch.inputs.iter().map(|&slot| slots[slot].cast_const()));
                outputs.clear();
                outputs.extend(launch.outputs.iter().map(|&slot| slots[slot]));
                let numbers = &batch.numbers[iteration * self.numbers..][launch.numbers.clone()];
                if let Some(result) = visit(position, inputs, outputs, numbers) {
                    return Some(result);
                }
            }
            self.advance(slots);
        }
        None
    }

    /// Whether all the launches are maps over the same points, and each point has the same element of every buffer that
    /// is written, on every iteration.
    fn has_independent_points(&self, numbers: &[Scalar]) -> bool {
        let is_map =
            |kernel: &Kernel| kernel.form == Form::Map && kernel.checks.is_empty() && !kernel.stores.is_empty();
        if !self.launches.iter().all(|launch| is_map(&launch.compiled.kernel))
            || self.launches[0].compiled.kernel.does_nothing(numbers)
        {
            return false;
        }
        // The size of an element, for each cycle of slots that is written.
        let mut written = vec![None; self.cycles.len()];
        for launch in &self.launches {
            for (&slot, dtype) in launch.outputs.iter().zip(&launch.compiled.kernel.outputs) {
                written[self.cycles[slot]] = Some(dtype.bytes());
            }
        }
        let mut shared: Option<Layout> = None;
        self.launches.iter().all(|launch| {
            let kernel = &launch.compiled.kernel;
            let loads = kernel.body.iter().filter_map(|node| match node {
                Node::Load(it) => Some((launch.inputs[it.input], kernel.inputs[it.input], &it.at, it.shift)),
                _ => None,
            });
            let stores =
                kernel.stores.iter().map(|it| (launch.outputs[it.output], kernel.outputs[it.output], &it.at, None));
            loads.chain(stores).all(|(slot, dtype, at, shift)| {
                let Some(bytes) = written[self.cycles[slot]] else { return true };
                let Some(layout) = self.steady_layout(launch, at, numbers) else { return false };
                bytes == dtype.bytes() && shift.is_none() && *shared.get_or_insert_with(|| layout.clone()) == layout
            })
        })
    }

    /// `None` if it is not the same on every iteration.
    fn steady_layout(&self, launch: &Launch, at: &Affine, numbers: &[Scalar]) -> Option<Layout> {
        let steady = |dim: &Dim| {
            let own = &numbers[launch.numbers.start..];
            let Dim::Number(position) = *dim else { return Some(dim.resolve(own)) };
            own[position..].iter().step_by(self.numbers).all(|later| *later == own[position]).then(|| dim.resolve(own))
        };
        launch.compiled.kernel.axes.iter().chain(&at.strides).chain([&at.offset]).map(steady).collect()
    }

    /// # Safety
    /// As for [`Self::run`]. The batch has a whole iteration, and [`Self::has_independent_points`].
    unsafe fn run_by_tiles(&self, threads: &Threads, batch: Batch) {
        let programs = || self.launches.iter().map(|launch| &launch.compiled.program);
        let tightest = programs().min_by_key(|program| program.tile).expect("the batch has a launch");
        let visit_first = |_, inputs: &[_], outputs: &[_], numbers: &[_]| {
            // SAFETY: as the caller promises.
            let first = unsafe { self.context(0, threads.interrupt(), inputs, outputs, numbers) };
            let (axes, interrupt) = (0..first.kernel().axes.len(), threads.interrupt());
            let grid = Grid::new(&first, axes.clone(), grid::cheapest(&first, tightest, axes));
            let cycles: usize = programs().map(|program| program.cycles(grid.tile.points())).sum();
            threads.parallel_for(grid.tiles, cycles * (batch.launches / self.launches.len()), |tasks| {
                let mut pointers = Pointers::default();
                Frame::with(&first, &first.compiled.program, |frame| {
                    for index in tasks {
                        let tile = grid.move_to(frame, index, None);
                        self.each_launch(batch, &mut pointers, |position, inputs, outputs, numbers| {
                            // SAFETY: every launch has this tile, and no other thread touches what it stores there.
                            unsafe {
                                frame.run_map(&self.context(position, interrupt, inputs, outputs, numbers), tile)
                            };
                            interrupt.is_raised().then_some(())
                        });
                    }
                });
            });
            Some(())
        };
        self.each_launch(batch, &mut Pointers::default(), visit_first);
    }

    /// A launch whose tiles stay in the cache, so that it neither prefetches nor streams.
    ///
    /// # Safety
    /// As for [`LaunchContext::new`].
    #[inline(always)]
    unsafe fn context<'b>(
        &'b self,
        position: usize,
        interrupt: &'b Interrupt,
        inputs: &'b [*const u8],
        outputs: &'b [*mut u8],
        numbers: &'b [Scalar],
    ) -> LaunchContext<'b> {
        let (compiled, traffic, fault) = (self.launches[position].compiled, Traffic::default(), Default::default());
        LaunchContext { compiled, inputs, outputs, numbers, interrupt, traffic, fault }
    }
}

/// Room for the buffers of the slots, and for those of one launch.
#[derive(Default)]
struct Pointers {
    slots: Vec<*mut u8>,
    inputs: Vec<*const u8>,
    outputs: Vec<*mut u8>,
}
