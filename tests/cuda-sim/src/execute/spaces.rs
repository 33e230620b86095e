//! The memory that a running kernel sees, and its checked loads, stores and atomics.

use super::KernelCall;
use super::kernel::{Access, Address, Kernel, Unit, Variable, WINDOW_BITS};
use super::races::Timeline;
use super::registers::{LANES, Lanes, Mask, Registers, choose, each_lane, lanes_where};
use super::shadow::Shadow;
use super::touch::{Manner, Touch};
use super::tracker::Tracker;
use super::traffic::{self, Reached};
use crate::counts::KernelCounts;
use crate::error::{Result, require, violation};
use crate::memory::{Footprint, Memory, poison};
use crate::ptx::Space;

pub struct Spaces<'a> {
    kernel: &'a Kernel,
    gpu: usize,
    memory: &'a mut Memory,
    trackers: Vec<Tracker>,
    global_cell_size: usize,
    windows: Vec<Window>,
    pub timeline: Timeline,
    counts: Option<&'a mut KernelCounts>,
}

/// The contents of one of the kernel's variables. A local one has `size` bytes for each thread.
struct Window {
    size: usize,
    bytes: Vec<u8>,
    shadow: Option<Shadow>,
}

#[derive(Clone, Copy)]
enum Place {
    Window(usize),
    Allocation(usize),
}

/// What one instruction asks of memory.
pub struct Request {
    space: Option<Space>,
    manner: Manner,
    alignment: usize,
    pub size: usize,
    pub addresses: Lanes<u64>,
}

impl Request {
    #[inline(always)]
    pub fn new(address: &Address, registers: &Registers, manner: Manner, size: usize) -> Self {
        Self { space: address.space, manner, alignment: size, size, addresses: address.of_lanes(registers) }
    }
}

impl<'a> Spaces<'a> {
    pub fn new(launch: &'a KernelCall, memory: &'a mut Memory, counts: Option<&'a mut KernelCounts>) -> Self {
        let kernel = &*launch.kernel;
        let shared_cell_size = kernel.smallest_store(Space::Shared);
        let window = |(index, variable): (usize, &Variable)| {
            let size = if variable.size == 0 { launch.dynamic_shared } else { variable.size };
            let bytes = match variable.space {
                Space::Parameter => launch.arguments[index].clone(),
                Space::Local => vec![0; size * launch.threads().next_multiple_of(LANES)],
                _ => vec![0; size],
            };
            Window { size, bytes, shadow: (variable.space == Space::Shared).then(|| Shadow::new(shared_cell_size)) }
        };
        Self {
            kernel,
            gpu: launch.gpu,
            memory,
            trackers: Vec::new(),
            global_cell_size: kernel.smallest_store(Space::Global),
            windows: kernel.variables.iter().enumerate().map(window).collect(),
            timeline: Timeline::default(),
            counts,
        }
    }

    pub fn start_block(&mut self) {
        self.timeline.start_block();
        for (window, variable) in self.windows.iter_mut().zip(&self.kernel.variables) {
            if variable.space != Space::Parameter {
                poison(&mut window.bytes);
            }
            window.shadow.iter_mut().for_each(Shadow::clear);
        }
    }

    pub fn footprints(&self) -> Vec<Footprint> {
        self.trackers.iter().flat_map(Tracker::footprints).collect()
    }

    pub fn access(&mut self, access: &Access, registers: &mut Registers, mask: Mask) -> Result {
        let request = Request::new(&access.address, registers, access.manner(), access.size());
        let reached = self.serve(&request, mask, |touch, bytes| touch.transfer(access, registers, bytes))?;
        self.count(&request, reached);
        Ok(())
    }

    /// Checks the lanes in groups that each fall in one place, and has `transfer` move their bytes. Nearly always there
    /// is just one group.
    #[inline(always)]
    pub fn serve(
        &mut self,
        request: &Request,
        mut mask: Mask,
        mut transfer: impl FnMut(&mut Touch, &mut [u8]),
    ) -> Result<Reached> {
        let (addresses, size, misaligning) = (&request.addresses, request.size as u64, request.alignment as u64 - 1);
        let (first_thread, mut reached) = (self.timeline.first_thread(), Reached::default());
        while mask != 0 {
            let leader = mask.trailing_zeros() as usize;
            let by_leader = || format!("an access of {size} bytes by thread {}", first_thread + leader);
            let (place, start, length) =
                self.locate(addresses[leader], request.space).map_err(|error| error.within(by_leader()))?;
            let offsets = each_lane(|lane| addresses[lane].wrapping_sub(start));
            let end = (length as u64 + 1).saturating_sub(size);
            let group = mask & lanes_where(|lane| (offsets[lane] < end) & ((start | offsets[lane]) & misaligning == 0));
            if group >> leader & 1 == 0 {
                let problem = if offsets[leader] < end { "misaligned address" } else { "out of bounds" };
                let (address, offset, place) = (addresses[leader], offsets[leader] as i64, self.describe(place));
                return Err(violation!("{problem}: {} at {address:#x}, offset {offset} in {place}", by_leader()));
            }
            let stride = self.bytes_for_each_thread(place);
            let offsets = each_lane(|lane| {
                choose(group, lane, offsets[lane], offsets[leader]) + ((first_thread + lane) * stride) as u64
            });
            let mut touch = Touch::new(request.manner, request.size, group, offsets);
            match place {
                Place::Allocation(index) => {
                    transfer(&mut touch, self.memory.allocations[index].bytes()?);
                    reached.global |= group;
                }
                Place::Window(index) => {
                    transfer(&mut touch, &mut self.windows[index].bytes);
                    reached.shared |= if self.kernel.variables[index].space == Space::Shared { group } else { 0 };
                }
            }
            self.record(place, &touch).map_err(|error| error.within(self.describe(place)))?;
            mask &= !group;
        }
        Ok(reached)
    }

    /// Notes that the lanes in `mask` have waited for a `cp.async` into the variable at `address`.
    pub fn complete_copy(&mut self, address: u64, touch: &Touch, mask: Mask) -> Result {
        let shadow = self.windows[window_near(address)].shadow.as_mut();
        shadow.map_or(Ok(()), |shadow| shadow.complete_copy(touch, mask, &self.timeline.moment))
    }

    #[inline]
    pub fn count(&mut self, request: &Request, reached: Reached) {
        if let Some(counts) = &mut self.counts {
            traffic::count(counts, request.manner.usage(), &request.addresses, request.size, reached);
        }
    }

    #[inline]
    pub fn count_multiply_adds(&mut self, unit: Unit, count: u32) {
        match (&mut self.counts, unit) {
            (Some(counts), Unit::Scalar) => counts.scalar_multiply_adds += u64::from(count),
            (Some(counts), Unit::TensorCore) => counts.tensor_core_multiply_adds += u64::from(count),
            (None, _) => {}
        }
    }

    /// The place that an address is in or near, with its first address and its length.
    #[inline]
    fn locate(&mut self, address: u64, space: Option<Space>) -> Result<(Place, u64, usize)> {
        let window = window_near(address);
        if let Some(variable) = self.kernel.variables.get(window).filter(|_| space != Some(Space::Global)) {
            // A device function's parameters are kept in local memory.
            let agrees = |named| named == variable.space || (named, variable.space) == (Space::Parameter, Space::Local);
            require!(space.is_none_or(agrees), "out of bounds: {address:#x} is in another memory space");
            return Ok((Place::Window(window), variable.address, self.windows[window].size));
        }
        let index = self.memory.locate(address)?;
        let reachable = self.memory.reaches(self.gpu, self.memory.allocations[index].home);
        let allocation = &mut self.memory.allocations[index];
        require!(reachable, "wrong device: GPU {} cannot reach {allocation}", self.gpu);
        Ok((Place::Allocation(index), allocation.base, allocation.bytes()?.len()))
    }

    fn describe(&self, place: Place) -> String {
        match place {
            Place::Allocation(index) => self.memory.allocations[index].to_string(),
            Place::Window(index) => {
                let Variable { name, space, .. } = &self.kernel.variables[index];
                format!("the {}-byte {} variable {name}", self.windows[index].size, format!("{space:?}").to_lowercase())
            }
        }
    }

    /// How far apart the threads' own copies of a place are.
    fn bytes_for_each_thread(&self, place: Place) -> usize {
        match place {
            Place::Window(index) if self.kernel.variables[index].space == Space::Local => self.windows[index].size,
            _ => 0,
        }
    }

    #[inline]
    fn record(&mut self, place: Place, touch: &Touch) -> Result {
        if touch.manner == Manner::Atomic {
            self.timeline.atomic();
        }
        let moment = &self.timeline.moment;
        let index = match place {
            Place::Allocation(index) => index,
            Place::Window(index) => {
                return self.windows[index].shadow.as_mut().map_or(Ok(()), |shadow| shadow.record(touch, moment));
            }
        };
        let tracker = self.trackers.iter().position(|tracker| tracker.allocation == index).unwrap_or_else(|| {
            self.trackers.push(Tracker::new(index, self.global_cell_size));
            self.trackers.len() - 1
        });
        self.trackers[tracker].record(touch, moment)
    }
}

fn window_near(address: u64) -> usize {
    (address.wrapping_add(1 << (WINDOW_BITS - 2)) >> WINDOW_BITS).wrapping_sub(1) as usize
}
