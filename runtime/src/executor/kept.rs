//! Taking tensors from earlier plans, and handing values to later ones.

use super::registers::Content;
use super::{Executor, RunError};
use crate::device::DeviceId;
use crate::kept::{Handover, Kept, KeptTensor};
use crate::machine::Machine;
use crate::memory::Space;
use crate::plan::{Plan, Step};
use crate::timing::Timing;

/// The mapped tensors that an entry keeps are copied into memory up to this total, so that their files may change.
const MAX_BYTES_READ_IN: usize = 64 << 20;

impl Executor<'_> {
    pub(super) fn recall(&mut self, position: usize, step: &Step) {
        let KeptTensor(buffer) = self.machine.handover.recalled[position].clone();
        self.registers.set(step.results[0], Content::Buffer(buffer));
    }

    pub(super) fn keep(&mut self, step: &Step) -> Result<(), RunError> {
        let mapped_bytes = step.operands.iter().map(|&operand| match self.registers.get(operand) {
            Content::Buffer(buffer) => buffer.mapped_file().map_or(0, |bytes| bytes.len()),
            _ => 0,
        });
        let reads_in = mapped_bytes.sum::<usize>() <= MAX_BYTES_READ_IN;
        let Machine { pools, devices, handover, .. } = &mut *self.machine;
        for &operand in &step.operands {
            handover.kept.push(match self.registers.get(operand) {
                Content::Buffer(buffer) => Kept::Tensor(KeptTensor(match buffer.mapped_file().filter(|_| reads_in) {
                    Some(bytes) => match buffer.space {
                        Space::Device(gpu @ DeviceId::Cuda(_)) => {
                            pools.borrow_as_upload(devices, gpu, bytes.to_vec().into())?
                        }
                        _ => pools.borrow(bytes.to_vec().into()),
                    },
                    None => buffer.clone(),
                })),
                _ => Kept::Plain(self.registers.host(operand).to_constant().expect("a tensor is in a buffer")),
            });
        }
        Ok(())
    }
}

impl Machine {
    /// Runs a plan whose GPUs are open, and gives what it keeps. The `recalled` tensors must come from this machine,
    /// and have the types and devices that the plan was compiled for. A run that fails restores the RNG state.
    pub fn run_keeping(&mut self, plan: &Plan, recalled: Vec<KeptTensor>) -> Result<Vec<Kept>, RunError> {
        let rng = self.host.rng;
        self.handover = Handover { recalled, kept: Vec::new() };
        let outcome = self.run(plan, Timing::Off);
        let Handover { kept, .. } = std::mem::take(&mut self.handover);
        if outcome.is_err() {
            self.host.rng = rng;
            for device in self.devices.iter_mut() {
                // The run has reported its first failure. Another GPU's must not be blamed on the next plan.
                let _ = device.finish().and_then(|()| device.take_fault());
            }
        }
        outcome.map(|_| kept)
    }

    /// Gives back the memory, and closes the files, that no kept tensor needs.
    pub fn release_unused(&mut self) {
        self.host.close_files();
        // A GPU that has failed says so when it is next used.
        let _ = self.pools.release_idle(&mut self.devices);
    }
}
