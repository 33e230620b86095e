//! The step at which each device holds most, and the tensors that are alive there.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Certainty, DryRun};
use crate::device::DeviceId;
use crate::executor::registers::Content;
use crate::executor::{Executor, RunError};
use crate::memory::{Buffer, Space};
use crate::plan::{Origin, Register, Step};
use crate::value::HostError;

#[derive(Clone, Copy)]
pub struct Peak {
    pub device: DeviceId,
    pub bytes: usize,
    pub origin: Origin,
    /// How many steps had run by then.
    step: u64,
}

pub struct LiveTensor {
    /// Every register that holds it.
    pub registers: Vec<Register>,
    pub bytes: usize,
    /// `None` for an argument.
    pub maker: Option<Origin>,
}

/// By the address of each buffer's own record.
type Listing = BTreeMap<*const Buffer, LiveTensor>;

impl DryRun {
    /// Does the `work` of a step that may allocate.
    pub(super) fn watching_peaks(
        &mut self,
        executor: &mut Executor,
        step: &Step,
        work: impl FnOnce(&mut Self, &mut Executor) -> Result<(), RunError>,
    ) -> Result<(), RunError> {
        if let Some(Peak { device, step: number, .. }) = self.stop.filter(|peak| peak.step <= self.steps) {
            if number == self.steps {
                self.list_live(executor, device, work);
            }
            return Err(HostError::new("the dry run has reached its peak").into());
        }
        let outcome = work(self, executor);
        for (space, bytes) in executor.machine.pools.peaks() {
            let Space::Device(device) = space else { continue };
            if self.peaks.get(&device).map_or(0, |peak| peak.bytes) < bytes {
                let peak = Peak { device, bytes, origin: step.origin, step: self.steps };
                self.peaks.insert(device, peak);
                if self.certainty == Certainty::Exact && !self.may_overestimate {
                    self.sure_peaks.insert(device, peak);
                }
            }
        }
        outcome
    }

    /// A step frees its operands only after it has allocated its results, and evicts from the cache before. So what was
    /// alive at its peak is in the registers before it, or in the registers or the cache after it.
    fn list_live(
        &mut self,
        executor: &mut Executor,
        device: DeviceId,
        work: impl FnOnce(&mut Self, &mut Executor) -> Result<(), RunError>,
    ) {
        let mut listing = Listing::new();
        // Holding the records keeps their addresses apart, and unlike holding the buffers it changes no decision.
        let mut records = Vec::new();
        let mut add = |this: &Self, register: Register, buffer: &Rc<Buffer>| {
            let buffer = buffer.whole();
            if buffer.space == Space::Device(device) && buffer.bytes > 0 {
                records.push(Rc::downgrade(buffer));
                let new =
                    || LiveTensor { registers: Vec::new(), bytes: buffer.bytes, maker: this.facts[register.0].maker };
                listing.entry(Rc::as_ptr(buffer)).or_insert_with(new).registers.push(register);
            }
        };
        for (register, content) in executor.registers.iter() {
            if let Content::Buffer(buffer) = content {
                add(self, register, buffer);
            }
        }
        let _ = work(self, executor);
        for (register, content) in executor.registers.iter() {
            match content {
                Content::Buffer(buffer) => add(self, register, buffer),
                Content::CacheSlot(slot) => slot.buffers().iter().for_each(|buffer| add(self, register, buffer)),
                Content::Empty | Content::Host(_) | Content::Event(_) => {}
            }
        }
        self.live = listing.into_values().collect();
        self.live.sort_by_key(|tensor| tensor.registers[0].0);
    }
}
