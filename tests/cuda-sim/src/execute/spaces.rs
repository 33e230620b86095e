//! The memory that a running kernel sees, and its checked loads, stores and atomics.

use super::Launch;
use super::kernel::{Access, Action, Coherence, Kernel, Variable, WINDOW_BITS};
use super::races::{Shadow, Timeline, Touch};
use super::registers::{Lanes, Mask, Registers, each_lane, lanes, lanes_where};
use super::tracker::Tracker;
use crate::counts::Traffic;
use crate::error::{Result, require, violation};
use crate::memory::{Footprint, Home, Memory, Use, poison};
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
    pub fn new(launch: &'a Launch, memory: &'a mut Memory, traffic: Option<&'a mut Traffic>) -> Self {
        let kernel = &*launch.kernel;
        let shared_cell_size = kernel.smallest_store(Space::Shared);
        let window = |(index, variable): (usize, &Variable)| {
            let size = if variable.size == 0 { launch.dynamic_shared } else { variable.size };
            let bytes = match variable.space {
                Space::Parameter => launch.arguments[index].clone(),
                Space::Local => vec![0; size * launch.threads()],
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
            let group = mask & lanes_where(|lane| (offsets[lane] < end) & (addresses[lane] & (size - 1) == 0));
            if group >> leader & 1 == 0 {
                let problem = if offsets[leader] < end { "misaligned address" } else { "out of bounds" };
                let (address, offset, place) = (addresses[leader], offsets[leader] as i64, self.describe(place));
                return Err(violation!("{problem}: {} at {address:#x}, offset {offset} in {place}", by_leader()));
            }
            // Idle lanes repeat the leader, so that loads need no mask.
            let offsets = each_lane(|lane| if group >> lane & 1 != 0 { offsets[lane] } else { offsets[leader] });
            self.serve(access, registers, place, (group, offsets), first_thread)
                .map_err(|error| error.within(self.describe(place)))?;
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
        let allocation = &mut self.memory.allocations[index];
        let reachable = [Home::Gpu(self.gpu), Home::Pinned].contains(&allocation.home);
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

    #[inline]
    fn serve(
        &mut self,
        access: &Access,
        registers: &mut Registers,
        place: Place,
        (mask, mut offsets): (Mask, Lanes<u64>),
        first_thread: usize,
    ) -> Result {
        let bytes = match place {
            Place::Allocation(index) => self.memory.allocations[index].bytes()?,
            Place::Window(index) => {
                let window = &mut self.windows[index];
                if self.kernel.variables[index].space == Space::Local {
                    lanes(mask).for_each(|lane| offsets[lane] += ((first_thread + lane) * window.size) as u64);
                }
                &mut window.bytes[..]
            }
        };
        let unchanged = match access.element.size() {
            1 => transfer::<1>(access, registers, bytes, mask, &offsets),
            2 => transfer::<2>(access, registers, bytes, mask, &offsets),
            4 => transfer::<4>(access, registers, bytes, mask, &offsets),
            _ => transfer::<8>(access, registers, bytes, mask, &offsets),
        };
        let usage = match access.action {
            // A volatile load is how a thread looks at what others may be changing.
            Action::Load(Coherence::Volatile) => return Ok(()),
            Action::Load(_) => Use::Read,
            Action::Store(Coherence::Volatile) | Action::Atomic { .. } => Use::Atomic,
            Action::Store(_) => Use::Write,
        };
        let read_only_cache = matches!(access.action, Action::Load(Coherence::ReadOnly));
        self.record(place, &Touch { usage, mask, offsets, size: access.size(), unchanged, read_only_cache })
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

/// Moves elements of `SIZE` bytes. Returns the lanes whose stores changed nothing.
fn transfer<const SIZE: usize>(
    access: &Access,
    registers: &mut Registers,
    bytes: &mut [u8],
    mask: Mask,
    offsets: &Lanes<u64>,
) -> Mask {
    let decode = |element: [u8; SIZE]| {
        let mut word = [0; 8];
        word[..SIZE].copy_from_slice(&element);
        u64::from_le_bytes(word)
    };
    let encode = |value: u64| -> [u8; SIZE] { std::array::from_fn(|byte| value.to_le_bytes()[byte]) };
    let (elements, _) = bytes.as_chunks_mut::<SIZE>();
    let mut unchanged = mask;
    for (position, &slot) in access.values.iter().enumerate() {
        let index = |lane: usize| offsets[lane] as usize / SIZE + position;
        match &access.action {
            Action::Load(_) if SIZE == 4 && !slot.wide => {
                registers.set(slot, mask, each_lane(|lane| decode(elements[index(lane)]) as u32));
            }
            Action::Load(_) => {
                registers.set_bits(slot, mask, each_lane(|lane| access.element.extend(decode(elements[index(lane)]))));
            }
            Action::Store(_) => {
                let values = registers.bits(slot);
                for lane in lanes(mask) {
                    let value = encode(values[lane]);
                    unchanged &= !(Mask::from(std::mem::replace(&mut elements[index(lane)], value) != value) << lane);
                }
            }
            Action::Atomic { operands, update } => {
                let (operands, mut old) = (operands.map(|slot| registers.bits(slot)), Lanes::default());
                for lane in lanes(mask) {
                    old[lane] = access.element.extend(decode(elements[index(lane)]));
                    let operands = [0, 1].map(|which| access.element.extend(operands[which][lane]));
                    elements[index(lane)] = encode(update(old[lane], operands));
                }
                registers.set_bits(slot, mask, old);
            }
        }
    }
    unchanged
}
