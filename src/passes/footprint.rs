//! The memory that a planned program is sure to need on each device, and the error for a GPU that has less.
//!
//! Only constant sizes count, and no work that a branch might skip. A tensor in the residency cache counts only while
//! it is in use.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use tl_runtime::device::DeviceId;
use tl_runtime::readable_bytes;

use crate::ir::{Block, Control, Destination, Function, Instruction, Op, Schedule, Transfer, Value, Values};
use crate::source::{Diagnostic, Span};

pub struct Peak {
    pub device: DeviceId,
    pub bytes: usize,
    /// The work that needs this much.
    pub span: Span,
    /// The tensors that are live at the peak, in the order of their allocation.
    pub tensors: Vec<Resident>,
}

#[derive(Clone)]
pub struct Resident {
    pub name: Option<Rc<str>>,
    pub bytes: usize,
    pub span: Span,
    /// Whether the program put it there from another device.
    is_placed: bool,
    is_cached: bool,
}

pub fn peaks(function: &Function) -> Vec<Peak> {
    find_peaks(function, None)
}

/// The peaks that a run is likely to reach, given the largest size in bytes of each tensor. Of two branches it takes
/// the longer.
pub fn likely_peaks(function: &Function, largest: &HashMap<Value, usize>) -> Vec<Peak> {
    find_peaks(function, Some(largest))
}

fn find_peaks(function: &Function, largest: Option<&HashMap<Value, usize>>) -> Vec<Peak> {
    let (buffers, holders, usages, now) = Default::default();
    let mut tracker = MemoryTracker { values: &function.values, largest, buffers, holders, usages, now };
    if let Some(end) = function.body.instructions.last() {
        function.body.parameters.iter().for_each(|&parameter| tracker.allocate(parameter, end, true));
    }
    tracker.block(&function.body, true);
    let peak = |(&device, usage): (&DeviceId, &Usage)| {
        let (bytes, span, time) = usage.peak?;
        let is_there = |buffer: &&Buffer| buffer.device == device && buffer.made <= time && time < buffer.freed;
        let tensors = tracker.buffers.iter().filter(is_there).map(|buffer| buffer.tensor.clone()).collect();
        Some(Peak { device, bytes, span, tensors })
    };
    tracker.usages.iter().filter_map(peak).collect()
}

impl Peak {
    /// The peak without the tensors that come from the residency cache.
    pub fn uncached_bytes(&self) -> usize {
        self.tensors.iter().filter(|tensor| !tensor.is_cached).map(|tensor| tensor.bytes).fold(0, usize::saturating_add)
    }

    /// Fails if this is a GPU's peak, and more than `available` bytes.
    pub fn check_fit(&self, available: usize) -> Result<(), Diagnostic> {
        if self.device == DeviceId::Cpu || self.bytes <= available {
            return Ok(());
        }
        let placed = self.tensors.iter().filter(|tensor| tensor.is_placed).map(|tensor| tensor.bytes);
        let placed_fit = placed.fold(0, usize::saturating_add) <= available;
        let culprits = self.tensors.iter().rev().filter(|tensor| placed_fit || tensor.is_placed);
        let Some(largest) = culprits.max_by_key(|tensor| tensor.bytes) else { return Ok(()) };
        let name = largest.name.as_ref().map_or("this".to_owned(), |name| format!("`{name}`"));
        let (device, needed, available) = (self.device, readable_bytes(self.bytes), readable_bytes(available));
        let title = format!("the tensors on {device} need {needed} at once, but it has {available} of memory for them");
        let error = Diagnostic::error(title)
            .at(largest.span, format!("{name} is the largest, at {}", readable_bytes(largest.bytes)));
        let error = if self.span == largest.span { error } else { error.also(self.span, "the most is needed here") };
        Err(error
            .help("make the large ones `@cpu`, and they are streamed in as they are needed; or use smaller batches"))
    }
}

struct MemoryTracker<'a> {
    values: &'a Values,
    /// The largest size of each tensor, from a dry run. Without it, only constant sizes and unconditional work count.
    largest: Option<&'a HashMap<Value, usize>>,
    buffers: Vec<Buffer>,
    /// Each tensor's position in `buffers`.
    holders: HashMap<Value, usize>,
    usages: BTreeMap<DeviceId, Usage>,
    now: usize,
}

struct Buffer {
    tensor: Resident,
    device: DeviceId,
    holders: usize,
    made: usize,
    freed: usize,
}

#[derive(Default)]
struct Usage {
    live: u128,
    /// The peak's size in bytes, its span and its time.
    peak: Option<(usize, Span, usize)>,
}

impl MemoryTracker<'_> {
    fn block(&mut self, block: &Block, is_sure: bool) {
        let instructions = block.instructions.iter().filter(|instruction| !instruction.op.is_yield());
        instructions.for_each(|instruction| self.instruction(instruction, is_sure));
    }

    fn instruction(&mut self, instruction: &Instruction, is_sure: bool) {
        let Instruction { op, operands, results, blocks, moved, .. } = instruction;
        match op {
            Op::Schedule(Schedule::Free) => self.release(operands),
            Op::Schedule(Schedule::Alias | Schedule::Part(_)) | Op::Transfer(Transfer::Pin) => {
                self.share(operands, results)
            }
            Op::Schedule(Schedule::CopyIntoAsync) => self.share(&operands[1..], results),
            Op::Control(Control::If) if self.largest.is_some() => {
                let longer = std::cmp::max_by_key(&blocks[0], &blocks[1], |block| block.instructions.len());
                self.enter(longer, results, true);
            }
            Op::Control(Control::If) => self.enter(&blocks[1], results, false),
            Op::Control(Control::Timed) => self.enter(&blocks[0], &[], is_sure),
            Op::Control(Control::For | Control::While) => {
                self.share(&operands[1..], instruction.carried());
                self.release(moved);
                self.enter(&blocks[0], results, is_sure);
            }
            Op::Schedule(Schedule::Launch(launch)) => {
                for (&result, destination) in results.iter().zip(&launch.destinations) {
                    match *destination {
                        Destination::Over(old) | Destination::Into(old) if moved.contains(&operands[old]) => {
                            self.share(&[operands[old]], &[result]);
                        }
                        _ => self.allocate(result, instruction, is_sure),
                    }
                }
            }
            Op::Schedule(
                Schedule::Allocate
                | Schedule::CopyAsync
                | Schedule::CacheSlot
                | Schedule::Fetch { .. }
                | Schedule::Prefetch,
            )
            | Op::Schedule(Schedule::Record(..) | Schedule::Wait(..) | Schedule::Sync(_))
            | Op::Transfer(Transfer::Place | Transfer::Copy | Transfer::Borrow | Transfer::CopyInto)
            | Op::Control(Control::Yield)
            | Op::Primitive(_)
            | Op::Host(_)
            | Op::Evaluate(_)
            | Op::Surrogate => results.iter().for_each(|&result| self.allocate(result, instruction, is_sure)),
        }
        self.release(moved);
    }

    fn enter(&mut self, block: &Block, results: &[Value], is_sure: bool) {
        self.block(block, is_sure);
        self.share(&block.yielded()[block.yielded().len() - results.len()..], results);
        block.instructions.last().into_iter().for_each(|last| self.release(&last.moved));
    }

    fn allocate(&mut self, value: Value, Instruction { op, span, .. }: &Instruction, is_sure: bool) {
        let Some(ty) = self.values[value].ty.as_tensor() else { return };
        let constant = || usize::try_from(ty.bytes().as_constant()?).ok();
        let Some(bytes) = self.largest.map_or_else(constant, |largest| largest.get(&value).copied()) else { return };
        self.now += 1;
        let name = self.values[value].name.clone();
        let tensor = Resident {
            name,
            bytes,
            span: *span,
            is_placed: *op == Op::Schedule(Schedule::CopyAsync),
            is_cached: matches!(op, Op::Schedule(Schedule::Fetch { .. })),
        };
        self.holders.insert(value, self.buffers.len());
        self.buffers.push(Buffer { tensor, device: ty.device(), holders: 1, made: self.now, freed: usize::MAX });
        let usage = self.usages.entry(ty.device()).or_default();
        usage.live += bytes as u128;
        let live = usage.live.try_into().unwrap_or(usize::MAX);
        if is_sure && usage.peak.is_none_or(|(peak, ..)| peak < live) {
            usage.peak = Some((live, *span, self.now));
        }
    }

    fn share(&mut self, sources: &[Value], targets: &[Value]) {
        for (source, &target) in sources.iter().zip(targets) {
            let Some(&position) = self.holders.get(source) else { continue };
            self.holders.insert(target, position);
            let buffer = &mut self.buffers[position];
            buffer.holders += 1;
            buffer.tensor.name = buffer.tensor.name.take().or_else(|| self.values[target].name.clone());
        }
    }

    fn release(&mut self, values: &[Value]) {
        self.now += 1;
        for position in values.iter().filter_map(|value| self.holders.remove(value)) {
            let buffer = &mut self.buffers[position];
            buffer.holders -= 1;
            if buffer.holders == 0 {
                buffer.freed = self.now;
                self.usages.entry(buffer.device).or_default().live -= buffer.tensor.bytes as u128;
            }
        }
    }
}
