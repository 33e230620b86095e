//! Runs a loop of launches on the CPU in batches of iterations.
//!
//! Such a loop is [resolved](resolve) once: each tensor of its body gets a buffer for all the iterations. After that,
//! the host's steps run ahead to find the launches' numbers, and the launches follow in a [`LaunchLoop`]. No tensor's
//! value reaches the host in such a loop, so the program cannot tell.

mod resolve;

use std::rc::Rc;

use smallvec::SmallVec;
use tl_kernels::Scalar;
use tl_kernels::cpu::LaunchLoop;

use self::resolve::Resolved;
use super::registers::{Content, Contents};
use super::{Executor, RunError};
use crate::device::cpu;
use crate::memory::Buffer;
use crate::plan::{Action, Block};
use crate::value::HostValue;

/// A batch ends after the iteration that brings it to this many launches.
const BATCH_LAUNCHES: usize = 1 << 10;

/// The launches that the host has run ahead of.
#[derive(Default)]
struct Batch {
    launches: usize,
    numbers: Vec<Scalar>,
}

impl Executor<'_> {
    /// Runs these iterations of a loop, or as many as it goes on for. If it cannot be resolved, this runs none and
    /// gives `false`.
    pub(super) fn run_in_batches(
        &mut self,
        body: &Block,
        carried: &mut Contents,
        mut iterations: std::ops::Range<i64>,
    ) -> Result<bool, RunError> {
        let Some(mut resolved) = self.resolve(body, carried) else { return Ok(false) };
        let kernels = self.kernels;
        let launches = resolved.launches.iter().map(|it| (cpu::compiled(&kernels[it.position]), it.slots.clone()));
        let (launches, mut batch) = (LaunchLoop::new(launches, &resolved.sources), Batch::default());
        let mut goes_on = true;
        while goes_on && !iterations.is_empty() {
            let mut outcome = Ok(true);
            for iteration in iterations.by_ref() {
                outcome = self.run_ahead(body, carried, iteration, &mut resolved, &mut batch);
                if !matches!(outcome, Ok(true)) || batch.launches >= BATCH_LAUNCHES {
                    break;
                }
            }
            // An error of the launches comes earlier in the program than one of the host's.
            self.flush(&launches, &mut resolved, &mut batch)?;
            goes_on = outcome?;
        }
        for (&position, buffer) in resolved.carried.iter().zip(resolved.buffers) {
            carried[position] = Content::Buffer(buffer);
        }
        Ok(true)
    }

    /// Runs the host's steps of an iteration, and adds its launches to the batch. Says whether the loop goes on.
    #[inline]
    fn run_ahead(
        &mut self,
        body: &Block,
        carried: &mut Contents,
        iteration: i64,
        resolved: &mut Resolved,
        batch: &mut Batch,
    ) -> Result<bool, RunError> {
        let (counter, parameters) = body.parameters.split_at(body.parameters.len() - carried.len());
        counter.iter().for_each(|&counter| self.registers.set(counter, Content::Host(HostValue::Int(iteration))));
        for &position in &resolved.carried_by_host {
            self.registers.set(parameters[position], carried[position].clone());
        }
        let mut launches = resolved.launches.iter_mut();
        for step in &body.steps {
            let outcome = match step.action {
                Action::Launch(_) => {
                    let launch = launches.next().expect("each launch has been resolved");
                    self.add_launch(launch, &resolved.buffers, batch)
                }
                Action::Alias | Action::Free => continue,
                _ => self.step(step),
            };
            outcome.map_err(|error| error.or_at(step.origin))?;
        }
        for &position in &resolved.carried_by_host {
            carried[position] = self.registers.get(body.yielded[1 + position]).clone();
        }
        Ok(self.registers.is_true(body.yielded[0]))
    }

    #[inline]
    fn add_launch(
        &self,
        launch: &mut resolve::Launch,
        buffers: &[Rc<Buffer>],
        batch: &mut Batch,
    ) -> Result<(), RunError> {
        let first = batch.numbers.len();
        for argument in &self.plan.launches[launch.position].numbers {
            batch.numbers.push(self.number(argument)?);
        }
        if !launch.is_in_bounds {
            // A slot's buffers all have one size.
            let [inputs, outputs] = launch.slots.each_ref().map(|slots| slots.iter().map(|&slot| buffers[slot].bytes));
            if !self.stays_in_bounds(launch.position, &batch.numbers[first..], inputs, outputs) {
                batch.numbers.truncate(first);
                return Err(RunError::out_of_bounds());
            }
            launch.is_in_bounds = launch.has_steady_ints;
        }
        batch.launches += 1;
        Ok(())
    }

    /// Makes the batch's launches, and empties it.
    fn flush(&mut self, launches: &LaunchLoop, resolved: &mut Resolved, batch: &mut Batch) -> Result<(), RunError> {
        let buffers: SmallVec<[_; 16]> = resolved.buffers.iter().map(|buffer| cpu::pointer(buffer.address())).collect();
        // SAFETY: each launch has been checked against its buffers. Those that are written have no other holder, and
        // are shared by an input and an output only where the plan allows it.
        let fault = unsafe { launches.run(&self.machine.devices.threads, &buffers, &batch.numbers, batch.launches) };
        self.machine.check_interrupt()?;
        if let Some((launch, fault)) = fault {
            let first_check = self.plan.launches[resolved.launches[launch].position].first_check;
            return Err(self.failed_check(first_check + fault.check, fault.details));
        }
        let iterations = std::mem::take(&mut batch.launches) / resolved.launches.len();
        resolved.launches.iter().for_each(|launch| self.report.launches[launch.position] += iterations as u64);
        (0..iterations).for_each(|_| launches.advance(&mut resolved.buffers));
        batch.numbers.clear();
        Ok(())
    }
}
