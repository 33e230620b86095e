//! Uploads that may be on the GPU already: kept from an earlier use, or sent ahead by the iteration before.

use super::registers::Slot;
use super::{Executor, RunError};
use crate::device::{DeviceId, Stream};
use crate::devices::{Actor, Lane};
use crate::memory::{Keys, Parcel};
use crate::plan::{Block, Register, Step};
use crate::value::HostValue;

/// After so many, sending ahead only doubles the traffic.
const MAX_WRONG_GUESSES: u32 = 2;

impl Executor<'_> {
    pub(super) fn fetch(&mut self, upload: &Block, again_in: Option<u64>, step: &Step) -> Result<(), RunError> {
        let (shelf, keys) = (self.registers.shelf(step.operands[0]).clone(), self.keys(&step.operands[1..]));
        let found = self.machine.pools.shelves.take(&shelf);
        if let Some(parcel) = &found {
            shelf.wrong_guesses.update(|count| if parcel.keys == keys { 0 } else { count + 1 });
        }
        let parcel = match found.filter(|parcel| parcel.keys == keys) {
            Some(parcel) => parcel,
            None => Parcel { keys, ..self.send(upload, shelf.gpu)? },
        };
        self.machine.devices.wait(Actor::Lane(Lane(shelf.gpu, Stream::Compute)), &parcel.arrival)?;
        self.registers.set(step.results[0], Slot::Buffer(parcel.buffer.clone()));
        if let Some(fetches) = again_in {
            self.machine.pools.shelves.put(&shelf, parcel, fetches);
        }
        Ok(())
    }

    pub(super) fn send_ahead(&mut self, upload: &Block, step: &Step) {
        let shelf = self.registers.shelf(step.operands[0]).clone();
        if shelf.wrong_guesses.get() >= MAX_WRONG_GUESSES {
            return;
        }
        match self.send(upload, shelf.gpu) {
            Ok(parcel) => self.machine.pools.shelves.put(&shelf, parcel, 1),
            // The next iteration may never run. If it does, it will meet the error itself.
            Err(_) => upload.steps.iter().for_each(|step| self.registers.empty(&step.results)),
        }
    }

    /// Runs a block that yields an upload, and any keys.
    fn send(&mut self, upload: &Block, gpu: DeviceId) -> Result<Parcel, RunError> {
        self.steps(&upload.steps)?;
        let (buffer, keys) = (self.registers.buffer(upload.yielded[0]).clone(), self.keys(&upload.yielded[1..]));
        self.registers.empty(&upload.moved);
        Ok(Parcel { buffer, keys, arrival: self.machine.devices.mark(Lane(gpu, Stream::Upload))? })
    }

    fn keys(&self, numbers: &[Register]) -> Keys {
        let bits = |&register: &Register| match self.registers.host(register) {
            HostValue::Float(value) => value.to_bits(),
            _ => self.registers.int(register).cast_unsigned(),
        };
        numbers.iter().map(bits).collect()
    }
}
