//! The memory that a running kernel sees, and its checked loads, stores and atomics.

use super::KernelCall;
use super::kernel::{Access, Action, Coherence, Kernel, Variable, WINDOW_BITS};
use super::races::{Shadow, Timeline};
use super::registers::{LANES, Mask, Registers, choose, each_lane, lanes_where};
use super::touch::Touch;
use super::tracker::Tracker;
use crate::counts::Traffic;
use crate::error::{Result, require, violation};
use crate::memory::{Footprint, Memory, Use, poison};
use crate::ptx::Space;

pub struct Spaces<'a> {
    kernel: &'a Kernel,
    gpu: usize,
    memory: &'a mut Memory,
    trackers: Vec<Tracker>,
    global_cell_size: usize,
    windows: Vec<Window>,
    pub timeline: Timeline,
    traffic: Option<&'a mut Traffic>,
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

impl<'a> Spaces<'a> {
    pub fn new(launch: &'a KernelCall, memory: &'a mut Memory, traffic: Option<&'a mut Traffic>) -> Self {
        let kernel = &*launch.kernel;
        let shared_cell_size = kernel.smallest_store(Space::Shared);
        let window = |(index, variable): (usize, &Variable)| {
            let size = if variable.size == 0 { launch.dynamic_shared } else { variable.size };
            let bytes = match variable.space {
                Space::Parameter => launch.arguments[index].clone(),
                Space::Local => vec![0; size * launch.threads().next_multiple_of(LANES)],
                _ => vec![0; size],
            };
            Window {
                size,
                bytes,
                shadow: (variable.space == Space::Shared).then(|| Shadow::new(size, shared_cell_size)),
            }
        };
        Self {
            kernel,
            gpu: launch.gpu,
            memory,
            trackers: Vec::new(),
            global_cell_size: kernel.smallest_store(Space::Global),
            windows: kernel.variables.iter().enumerate().map(window).collect(),
            timeline: Timeline::default(),
            traffic,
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

    /// Serves the lanes in groups that each fall in one place; nearly always there is just one.
    pub fn access(
        &mut self,
        access: &Access,
        registers: &mut Registers,
        mut mask: Mask,
        first_thread: usize,
    ) -> Result {
        let is_short = !access.base.wide || access.space.is_some_and(|space| space != Space::Global);
        let address_bits = if is_short { u32::MAX.into() } else { u64::MAX };
        let bases = registers.bits(access.base);
        let addresses = each_lane(|lane| bases[lane].wrapping_add_signed(access.offset) & address_bits);
        let size = access.size() as u64;
        while mask != 0 {
            let leader = mask.trailing_zeros() as usize;
            let by_leader = || format!("an access of {size} bytes by thread {}", first_thread + leader);
            let (place, start, length) =
                self.locate(addresses[leader], access).map_err(|error| error.within(by_leader()))?;
            let offsets = each_lane(|lane| addresses[lane].wrapping_sub(start));
            let end = (length as u64 + 1).saturating_sub(size);
            let group = mask & lanes_where(|lane| (offsets[lane] < end) & ((start | offsets[lane]) & (size - 1) == 0));
            if group >> leader & 1 == 0 {
                let problem = if offsets[leader] < end { "misaligned address" } else { "out of bounds" };
                let (address, offset, place) = (addresses[leader], offsets[leader] as i64, self.describe(place));
                return Err(violation!("{problem}: {} at {address:#x}, offset {offset} in {place}", by_leader()));
            }
            let stride = self.bytes_for_each_thread(place);
            let offsets = each_lane(|lane| {
                choose(group, lane, offsets[lane], offsets[leader]) + ((first_thread + lane) * stride) as u64
            });
            let served = self.serve(access, registers, place, &mut Touch::new(access, group, offsets));
            served.map_err(|error| error.within(self.describe(place)))?;
            mask &= !group;
        }
        Ok(())
    }

    /// The place that an address is in or near, with its first address and its length.
    #[inline]
    fn locate(&mut self, address: u64, access: &Access) -> Result<(Place, u64, usize)> {
        let window = (address.wrapping_add(1 << (WINDOW_BITS - 2)) >> WINDOW_BITS).wrapping_sub(1) as usize;
        if let Some(variable) = self.kernel.variables.get(window).filter(|_| access.space != Some(Space::Global)) {
            // A device function's parameters are kept in local memory.
            let agrees = |named| named == variable.space || (named, variable.space) == (Space::Parameter, Space::Local);
            require!(access.space.is_none_or(agrees), "out of bounds: {address:#x} is in another memory space");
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
    fn serve(&mut self, access: &Access, registers: &mut Registers, place: Place, touch: &mut Touch) -> Result {
        let bytes = match place {
            Place::Allocation(index) => self.memory.allocations[index].bytes()?,
            Place::Window(index) => &mut self.windows[index].bytes[..],
        };
        touch.transfer(access, registers, bytes);
        // A volatile load is how a thread looks at what others may be changing.
        if matches!(access.action, Action::Load(Coherence::Volatile)) { Ok(()) } else { self.record(place, touch) }
    }

    #[inline]
    fn record(&mut self, place: Place, touch: &Touch) -> Result {
        if touch.usage == Use::Atomic {
            self.timeline.atomic();
        }
        let moment = &self.timeline.moment;
        let index = match place {
            Place::Allocation(index) => index,
            Place::Window(index) => {
                return self.windows[index].shadow.as_mut().map_or(Ok(()), |shadow| shadow.record(touch, moment));
            }
        };
        match &mut self.traffic {
            Some(traffic) if touch.usage == Use::Read => traffic.sectors_read += touch.sectors(),
            Some(traffic) => traffic.sectors_written += touch.sectors(),
            None => {}
        }
        let tracker = self.trackers.iter().position(|tracker| tracker.allocation == index).unwrap_or_else(|| {
            self.trackers.push(Tracker::new(index, self.memory.allocations[index].size, self.global_cell_size));
            self.trackers.len() - 1
        });
        self.trackers[tracker].record(touch, moment)
    }
}
