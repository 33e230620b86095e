//! Runs a plan, a step at a time, on the host's thread. Work for a GPU is only queued.
//!
//! No access leaves its buffer. A kernel's bounds are checked when the plan is verified or else at launch, and a copy's
//! before it is queued. For the order of accesses, the executor relies on the plan's waits.

mod batches;
mod boundary;
mod clone;
mod control;
pub mod dry_run;
mod error;
mod launch;
mod profiler;
mod registers;
mod residency;
mod staging;
mod transfer;

use std::rc::Rc;
use std::time::Duration;

use smallvec::SmallVec;

pub use error::RunError;
use profiler::{HOST, Profiler};
use registers::{Content, Registers, too_large};
use transfer::PendingDownloads;

use crate::device::{DeviceId, KernelHandle};
use crate::device::{StreamId, Waiter};
use crate::host::HostOp;
use crate::machine::{Function, Machine, Pinning, Value};
use crate::memory::{Buffer, Purpose};
use crate::plan::{Action, Plan, Size, Step, TensorType};
use crate::report::Report;
use crate::report::{Job, Timing};
use crate::value::{HostError, HostTensor, HostValue};

/// The stack that kernels and host operations need, and that each level of nested blocks adds to that.
const STACK_BYTES: usize = 1 << 20;
const STACK_BYTES_PER_BLOCK: usize = if cfg!(debug_assertions) { 32 << 10 } else { 8 << 10 };

struct Executor<'a> {
    machine: &'a mut Machine,
    plan: &'a Plan,
    registers: Registers,
    /// The prepared kernel of each launch site.
    kernels: &'a [KernelHandle],
    downloads: PendingDownloads,
    has_failed_to_pin: bool,
    profiler: Profiler,
    report: Report,
}

/// Runs one call of a function that `machine` has loaded. After an `exit`, it has no results.
pub fn run(
    machine: &mut Machine,
    function: &Function,
    arguments: &[Value],
    timing: Timing,
) -> Result<(Vec<Value>, Report), RunError> {
    let executor = Executor::new(machine, function.plan(), &function.kernels, timing, function.load_time.take());
    with_stack_for(function.plan(), || executor.run(arguments))
}

/// The caller's thread may have a small stack.
fn with_stack_for<T>(plan: &Plan, work: impl FnOnce() -> T) -> T {
    let stack = STACK_BYTES + plan.depth * STACK_BYTES_PER_BLOCK;
    stacker::maybe_grow(stack, 2 * stack, work)
}

impl<'a> Executor<'a> {
    fn new(
        machine: &'a mut Machine,
        plan: &'a Plan,
        kernels: &'a [KernelHandle],
        timing: Timing,
        load_time: Duration,
    ) -> Self {
        let (mut report, registers) = (Report::new(plan), Registers::new(plan.registers));
        let (profiler, downloads) = (Profiler::start(timing, load_time, &mut report.timings), Default::default());
        Self { machine, plan, registers, kernels, downloads, has_failed_to_pin: false, profiler, report }
    }

    fn run(mut self, arguments: &[Value]) -> Result<(Vec<Value>, Report), RunError> {
        self.take_arguments(arguments)?;
        self.machine.host.exit_status = None;
        let outcome = self.steps(&self.plan.body.steps);
        let has_exited = self.machine.host.exit_status.is_some();
        let outcome = if has_exited { Ok(()) } else { outcome };
        // This waits after an error too: buffers must outlive the work on them, and a check that failed on a GPU came
        // earlier in the program than the host's error.
        self.time_job(Job::Finishing, HOST, Self::finish).and(outcome)?;
        self.finish_profile()?;
        Ok((if has_exited { Vec::new() } else { self.results()? }, self.report))
    }

    fn steps(&mut self, steps: &[Step]) -> Result<(), RunError> {
        steps.iter().try_for_each(|step| self.step(step).map_err(|error| error.or_at(step.origin)))
    }

    fn step(&mut self, step: &Step) -> Result<(), RunError> {
        self.machine.check_interrupt()?;
        match &step.action {
            Action::Host { op, tensors, .. } => match op.slow_work() {
                Some(name) => self.time_job(Job::Host(name, step.origin), HOST, |this| this.host(op, tensors, step))?,
                None => self.host(op, tensors, step)?,
            },
            Action::Evaluate(size) => {
                let value = HostValue::Int(self.registers.evaluate(size)?);
                self.registers.set(step.results[0], Content::Host(value));
            }
            Action::Alias => self.registers.set(step.results[0], self.registers.get(step.operands[0]).clone()),
            // These actions empty their moved operands first, so that the buffers can be written in place.
            Action::Launch(position) => return self.launch(*position, step),
            Action::For(body) => return self.for_loop(body, step),
            Action::While(body) => return self.while_loop(body, step),
            Action::If(then, otherwise) => self.branch(then, otherwise, step)?,
            Action::Timed(body) => self.timed(body, step)?,
            Action::Part { start, bytes } => self.part(start, bytes, step)?,
            Action::Allocate(device, bytes) => {
                let buffer = self.allocate(Purpose::Compute(*device), self.registers.count(bytes)?)?;
                self.registers.set(step.results[0], Content::Buffer(buffer));
            }
            Action::Pin => self.pin(step)?,
            Action::CacheSlot(gpu) => {
                self.registers.set(step.results[0], Content::CacheSlot(self.machine.pools.cache.add(*gpu)))
            }
            Action::Fetch { upload, reuse_distance } => self.fetch(upload, *reuse_distance, step, Self::steps)?,
            Action::Prefetch(upload) => self.prefetch(upload, step, Self::steps),
            &Action::CopyAsync(position) => {
                self.time_job(Job::Staging(position), HOST, |this| this.copy_async(position, step, None))?
            }
            &Action::CopyIntoAsync(position) => {
                let target = (self.registers.buffer(step.operands[1]).clone(), self.registers.int(step.operands[2]));
                self.time_job(Job::Staging(position), HOST, |this| this.copy_async(position, step, Some(target)))?
            }
            Action::Record(device, stream) => {
                self.registers
                    .set(step.results[0], Content::Event(self.machine.devices.record(StreamId(*device, *stream))?));
            }
            Action::Wait(device, stream) => {
                self.machine
                    .devices
                    .wait(Waiter::Stream(StreamId(*device, *stream)), self.registers.event(step.operands[0]))?;
            }
            &Action::Sync(position) => self.time_job(Job::Wait(position), HOST, |this| this.sync(position, step))?,
            Action::Free => {}
        }
        self.registers.empty(&step.moved);
        Ok(())
    }

    fn host(&mut self, op: &HostOp, tensors: &[TensorType], step: &Step) -> Result<(), RunError> {
        // Arithmetic is most of a loop's work on the host, and needs no list of operands or results.
        let number = match (op, &step.operands[..]) {
            (HostOp::Unary(op), &[a]) => op.apply(self.registers.host(a))?,
            (HostOp::Binary(op), &[a, b]) => op.apply(self.registers.host(a), self.registers.host(b))?,
            _ => None,
        };
        if let Some(number) = number {
            self.registers.set(step.results[0], Content::Host(number));
            return Ok(());
        }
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
            let content = match result {
                HostValue::Tensor(tensor) => Content::Buffer(pools.borrow(tensor.bytes)),
                other => Content::Host(other),
            };
            self.registers.set(register, content);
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
        self.complete_arrived_downloads()
    }

    fn check_for_faults(&mut self) -> Result<(), RunError> {
        let devices: SmallVec<[DeviceId; 4]> = self.machine.devices.ids().collect();
        devices.into_iter().try_for_each(|device| self.check_for_fault(device))
    }

    fn check_for_fault(&mut self, device: DeviceId) -> Result<(), RunError> {
        self.machine.devices[device].take_fault()?.map_or(Ok(()), |it| Err(self.failed_check(it.check, it.details)))
    }

    fn failed_check(&self, check: usize, details: [i64; 2]) -> RunError {
        let (kind, origin) = self.plan.checks[check];
        RunError::from(HostError::failed_check(kind, details)).or_at(origin)
    }
}
