//! The CPU back end. It needs no compiler at run time.
//!
//! A kernel's body becomes a list of instructions, each a SIMD loop over one tile of points ([`tile`]). Around it,
//! [`map`] and [`rows`] choose the tiles, and [`product`] computes the blocks that an epilogue finishes.

// The innermost loops index their arrays of registers with constant ranges. Iterator adapters would be instantiated
// again for each size of array, and take longer to compile than the loops themselves.
#![expect(clippy::needless_range_loop)]

mod buffer;
mod bytes;
mod copy;
mod element;
mod floats;
mod footprint;
mod grid;
mod interrupt;
mod launch_loop;
mod map;
mod math;
mod philox;
mod product;
mod routine;
mod rows;
mod simd;
mod threads;
mod tile;
mod tiling;

use std::sync::{Mutex, OnceLock, PoisonError};

pub use interrupt::Interrupt;
pub use launch_loop::LaunchLoop;
pub use simd::Level;
pub use threads::Threads;

use crate::{Dim, Fault, Form, Kernel, Scalar};
use footprint::{Footprint, Traffic};
use tile::{Program, Tile};
use tiling::Tiling;

/// A kernel that is ready to run.
pub struct Compiled {
    kernel: Kernel,
    level: Level,
    program: Program,
    /// A second program that recomputes values in each pass, for rows too long for `program` to cache them.
    recomputing: Option<Program>,
    footprint: Footprint,
    map_tile: Choice<Tile>,
    tiling: Choice<Tiling>,
    members: Vec<Compiled>,
}

/// A decision that depends on a launch's extents and strides. If those are all constant, it is made once and cached.
struct Choice<T>(Option<OnceLock<T>>);

impl<T: Copy> Choice<T> {
    #[inline]
    fn get(&self, choose: impl Fn() -> T) -> T {
        self.0.as_ref().map_or_else(&choose, |chosen| *chosen.get_or_init(&choose))
    }
}

impl Compiled {
    /// Uses the widest SIMD instructions that the machine has.
    pub fn new(kernel: &Kernel) -> Self {
        Self::at_level(kernel, Level::best())
    }

    pub fn at_level(kernel: &Kernel, level: Level) -> Self {
        let kernel = map::as_rows(kernel).unwrap_or_else(|| kernel.clone());
        let program = Program::new(&kernel, level, true);
        let recomputing = (program.cached > 0).then(|| Program::new(&kernel, level, false));
        let mut dims = kernel.axes.iter().chain(program.accesses.iter().flat_map(|at| &at.strides));
        let is_fixed = dims.all(|dim| matches!(dim, Dim::Const(_)));
        let (map_tile, tiling) = (Choice(is_fixed.then(OnceLock::new)), Choice(is_fixed.then(OnceLock::new)));
        let members = kernel.members().map(|member| Self::at_level(member.kernel, level)).collect();
        Self { footprint: Footprint::new(&kernel), kernel, level, program, recomputing, map_tile, tiling, members }
    }

    /// Runs the kernel to its end, unless the threads' [`Interrupt`] is raised. What it stores does not depend on the
    /// number of threads.
    ///
    /// # Safety
    /// The kernel [`Kernel::is_well_typed`], and [`Kernel::stays_in_bounds`] with these numbers and buffers. No two
    /// points store to one element, and an output overlaps an input only as [`Kernel::may_overwrite`] allows. Nothing
    /// else writes the inputs or touches the outputs meanwhile. Buffers need not be aligned.
    pub unsafe fn run(
        &self,
        threads: &Threads,
        inputs: &[*const u8],
        outputs: &[*mut u8],
        numbers: &[Scalar],
    ) -> Option<Fault> {
        if self.kernel.does_nothing(numbers) {
            return None;
        }
        // SAFETY: the caller vouches for the arguments, and each form goes to the code that is written for it.
        let launch = unsafe {
            let launch = LaunchContext::new(self, threads, inputs, outputs, numbers);
            match &self.kernel.form {
                Form::Map => map::run(&launch, threads),
                Form::Rows { outer } => {
                    match self.program.pairwise.as_ref().and_then(|it| Some((it, it.tiling(&launch)?))) {
                        Some((pairwise, tiling)) => pairwise.run(&launch, threads, tiling),
                        None => rows::run(&launch, threads, *outer),
                    }
                }
                Form::Contraction(contraction) => product::contract(&launch, threads, contraction),
                Form::Attention(attention) => product::attend(&launch, threads, attention),
                Form::Routine(routine) => routine::run(&launch, threads, *routine),
                Form::Parallel(_) => {
                    for (compiled, member) in self.members.iter().zip(self.kernel.members()) {
                        let (inputs, outputs, numbers) = member.share(inputs, outputs, numbers);
                        compiled.run(threads, inputs, outputs, numbers);
                    }
                }
            }
            launch
        };
        launch.fault.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The arguments of [`Compiled::run`]. Holding one proves that every access of the kernel is in bounds, and that the
/// kernel has a point or a row.
struct LaunchContext<'a> {
    compiled: &'a Compiled,
    inputs: &'a [*const u8],
    outputs: &'a [*mut u8],
    numbers: &'a [Scalar],
    interrupt: &'a Interrupt,
    traffic: Traffic,
    fault: Mutex<Option<Fault>>,
}

// SAFETY: threads take different points, and no point reads or writes an element that another one writes.
unsafe impl Sync for LaunchContext<'_> {}

impl<'a> LaunchContext<'a> {
    /// # Safety
    /// As for [`Compiled::run`]. Also, the launch has a point or a row.
    #[inline]
    unsafe fn new(
        compiled: &'a Compiled,
        threads: &'a Threads,
        inputs: &'a [*const u8],
        outputs: &'a [*mut u8],
        numbers: &'a [Scalar],
    ) -> Self {
        let traffic = compiled.footprint.traffic(&compiled.kernel, numbers);
        Self { compiled, inputs, outputs, numbers, interrupt: threads.interrupt(), traffic, fault: Mutex::new(None) }
    }

    fn kernel(&self) -> &Kernel {
        &self.compiled.kernel
    }

    fn extent(&self, axis: usize) -> usize {
        self.kernel().axes[axis].resolve(self.numbers) as usize
    }

    /// The number of points that these axes span.
    fn points(&self, axes: std::ops::Range<usize>) -> usize {
        axes.fold(1, |points, axis| points.saturating_mul(self.extent(axis)))
    }

    #[inline]
    fn is_in_place(&self, output: usize) -> bool {
        self.inputs.contains(&self.outputs[output].cast_const())
    }

    /// Whether an output should get streaming stores. One that is updated in place does not, since loading it has
    /// cached its lines.
    #[inline]
    fn streams_to(&self, output: usize) -> bool {
        self.traffic.streams && !self.is_in_place(output)
    }

    /// Records a fault. The smallest one is kept, so that the report does not depend on which thread came first.
    fn report(&self, fault: Fault) {
        let mut least = self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        if least.is_none_or(|least| (fault.check, fault.details) < (least.check, least.details)) {
            *least = Some(fault);
        }
    }
}
