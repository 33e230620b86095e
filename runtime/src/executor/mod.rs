//! Runs a plan, a step at a time, on the host's thread. Work for a GPU is only queued.
//!
//! The executor trusts its plan: the compiler has checked every kernel's accesses against its buffers' sizes, and has
//! put in the waits that order them.

mod control;
mod kept;
mod launch;
mod registers;
mod repeat;
mod residency;
mod staging;
mod stopwatch;
mod transfer;
mod unwritten;

use std::rc::Rc;

use smallvec::SmallVec;

use registers::{Content, Registers, too_large};
use stopwatch::{HOST, Stopwatch};
use transfer::Landings;

use crate::device::DeviceId;
use crate::devices::{Actor, Lane};
use crate::error::RunError;
use crate::host::HostOp;
use crate::interrupt;
use crate::machine::{Machine, Pinning};
use crate::memory::{Buffer, Purpose};
use crate::plan::{Action, Plan, Size, Step, TensorType};
use crate::report::Report;
use crate::timing::{Job, Timing};
use crate::value::{HostError, HostTensor, HostValue};

struct Executor<'a> {
    machine: &'a mut Machine,
    plan: &'a Plan,
    registers: Registers,
    /// For each of the plan's launches, its device's handle for the kernel.
    handles: Vec<usize>,
    landings: Landings,
    has_failed_to_pin: bool,
    stopwatch: Stopwatch,
    report: Report,
}

impl Machine {
    /// Runs a plan whose GPUs are open.
    pub fn run(&mut self, plan: &Plan, timing: Timing) -> Result<Report, RunError> {
        let outcome = Executor::new(self, plan, timing).run();
        let mut report = self.host.end_run(outcome)?;
        report.gpus = self.devices.iter_mut().filter_map(|device| device.gpu_name().map(str::to_owned)).collect();
        report.peaks = self.pools.peaks().collect();
        Ok(report)
    }
}

impl<'a> Executor<'a> {
    fn new(machine: &'a mut Machine, plan: &'a Plan, timing: Timing) -> Self {
        let (registers, stopwatch) = (Registers::new(plan.registers), Stopwatch::start(timing));
        let (handles, landings, has_failed_to_pin) = Default::default();
        Self { machine, plan, registers, handles, landings, has_failed_to_pin, stopwatch, report: Report::new(plan) }
    }

    fn run(mut self) -> Result<Report, RunError> {
        self.clock(Job::Compiling, HOST, Self::prepare_kernels)?;
        // Only now, since kernels take memory too.
        self.machine.limit_pools()?;
        let outcome = self.steps(&self.plan.steps);
        // Also after an error: buffers must outlive the work on them, and a check that failed on a GPU came first.
        self.clock(Job::Finishing, HOST, Self::finish).and(outcome)?;
        self.stop_the_clock()?;
        Ok(self.report)
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), RunError> {
        steps.iter().try_for_each(|step| self.step(step).map_err(|error| error.or_at(step.origin)))
    }

    fn step(&mut self, step: &Step) -> Result<(), RunError> {
        interrupt::check()?;
        match &step.action {
            Action::Host(op, tensors) => match op.slow_work() {
                Some(name) => self.clock(Job::Host(name, step.origin), HOST, |this| this.host(op, tensors, step))?,
                None => self.host(op, tensors, step)?,
            },
            Action::Evaluate(size) => {
                let value = HostValue::Int(self.registers.evaluate(size)?);
                self.registers.set(step.results[0], Content::Host(value));
            }
            Action::Alias => self.registers.set(step.results[0], self.registers.get(step.operands[0]).clone()),
            // These empty their moved operands first, so that the buffers can be written in place.
            Action::Launch(position) => return self.launch(*position, step, 1),
            Action::For(body) => return self.for_loop(body, step),
            Action::While(body) => return self.while_loop(body, step),
            Action::If(then, otherwise) => self.branch(then, otherwise, step)?,
            Action::Timed(body) => self.timed(body, step)?,
            Action::Recall(position) => self.recall(*position, step),
            Action::Keep => self.keep(step)?,
            Action::Part { start, bytes } => self.part(start, bytes, step)?,
            Action::Allocate(device, bytes) => {
                let buffer = self.allocate(Purpose::Compute(*device), self.registers.count(bytes)?)?;
                self.registers.set(step.results[0], Content::Buffer(buffer));
            }
            Action::Pin => self.pin(step)?,
            Action::CacheSlot(gpu) => {
                self.registers.set(step.results[0], Content::CacheSlot(self.machine.pools.cache.add(*gpu)))
            }
            Action::Fetch { upload, reuse_distance } => self.fetch(upload, *reuse_distance, step)?,
            Action::Prefetch(upload) => self.prefetch(upload, step),
            &Action::CopyAsync(position) => {
                self.clock(Job::Staging(position), HOST, |this| this.copy_async(position, step))?
            }
            Action::Record(device, stream) => {
                self.registers.set(step.results[0], Content::Event(self.machine.devices.mark(Lane(*device, *stream))?));
            }
            Action::Wait(device, stream) => {
                self.machine
                    .devices
                    .wait(Actor::Lane(Lane(*device, *stream)), self.registers.event(step.operands[0]))?;
            }
            &Action::Sync(position) => self.clock(Job::Wait(position), HOST, |this| this.sync(position, step))?,
            Action::Free => {}
        }
        self.registers.empty(&step.moved);
        Ok(())
    }

    fn host(&mut self, op: &HostOp, tensors: &[TensorType], step: &Step) -> Result<(), RunError> {
        let mut tensors = tensors.iter();
        let mut operands = SmallVec::<[HostValue; 3]>::new();
        for &register in &step.operands {
            operands.push(match self.registers.get(register) {
                Content::Buffer(buffer) => {
                    let TensorType { dtype, shape } = tensors.next().expect("each tensor operand has a type");
                    let shape = shape.iter().map(|size| self.registers.count(size)).collect::<Result<_, _>>()?;
                    HostValue::Tensor(HostTensor { dtype: *dtype, shape, bytes: buffer.contents() })
                }
                _ => self.registers.host(register).clone(),
            });
        }
        let Machine { host, pools, .. } = &mut *self.machine;
        for (&register, result) in step.results.iter().zip(host.run(op, &operands)?) {
            let slot = match result {
                HostValue::Tensor(tensor) => Content::Buffer(pools.borrow(tensor.bytes)),
                other => Content::Host(other),
            };
            self.registers.set(register, slot);
        }
        Ok(())
    }

    fn part(&mut self, start: &Size, bytes: &Size, step: &Step) -> Result<(), RunError> {
        let bytes = self.registers.count(bytes)?;
        // An empty slice may start anywhere.
        let start = if bytes == 0 { 0 } else { self.registers.count(start)? };
        let part = self.registers.buffer(step.operands[0]).part(start..start + bytes).ok_or_else(too_large)?;
        self.registers.set(step.results[0], Content::Buffer(part));
        Ok(())
    }

    fn allocate(&mut self, purpose: Purpose, bytes: usize) -> Result<Rc<Buffer>, RunError> {
        if self.machine.transfers.pinning == Pinning::All
            && purpose == Purpose::Compute(DeviceId::Cpu)
            && let Some(buffer) = self.page_locked(Purpose::Pinned, bytes)?
        {
            return Ok(buffer);
        }
        let Machine { pools, devices, .. } = &mut *self.machine;
        pools.allocate(devices, purpose, bytes).map_err(|error| RunError::allocating(error, purpose, bytes))
    }

    /// Waits for every device, and reports a check that failed on one.
    fn finish(&mut self) -> Result<(), RunError> {
        let devices: SmallVec<[DeviceId; 4]> = self.machine.devices.ids().collect();
        let outcomes: Vec<_> = devices.into_iter().map(|device| self.machine.devices.finish(device)).collect();
        outcomes.into_iter().collect::<Result<(), _>>()?;
        self.check_for_faults()?;
        self.land_arrived()
    }

    fn check_for_faults(&mut self) -> Result<(), RunError> {
        let devices: SmallVec<[DeviceId; 4]> = self.machine.devices.ids().collect();
        devices.into_iter().try_for_each(|device| self.check_for_fault(device))
    }

    fn check_for_fault(&mut self, device: DeviceId) -> Result<(), RunError> {
        match self.machine.devices[device].take_fault()? {
            None => Ok(()),
            Some(fault) => {
                let (kind, origin) = self.plan.checks[fault.check];
                Err(RunError::from(HostError::failed_check(kind, fault.details)).or_at(origin))
            }
        }
    }
}
