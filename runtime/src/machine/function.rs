//! Functions: plans that a machine loads once, and then calls any number of times.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::{Machine, Value};
use crate::device::KernelHandle;
use crate::executor::{self, RunError};
use crate::plan::Plan;
use crate::report::{Report, Timing};
use crate::value::HostError;

/// A plan whose kernels are ready to launch. Dropping it frees those for the CPU.
pub struct Function {
    plan: Plan,
    /// One for each launch site.
    pub(crate) kernels: Vec<KernelHandle>,
    /// How long loading took, until a call's report has counted that.
    pub(crate) load_time: Cell<Duration>,
    machine: Rc<()>,
}

impl Function {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }
}

impl Machine {
    /// Opens the plan's GPUs, if [`Self::open_gpus`] has not, and starts to compile its kernels.
    pub fn load(&mut self, plan: Plan) -> Result<Function, RunError> {
        self.open_gpus(&plan)?;
        let start = Instant::now();
        let kernels = self.prepare_kernels(&plan)?;
        // This comes last, since a GPU's kernels take memory too.
        self.limit_pools()?;
        Ok(Function { plan, kernels, load_time: start.elapsed().into(), machine: self.identity.clone() })
    }

    /// Calls a function that this machine has loaded, and waits for its results. It never writes to an argument. A call
    /// that fails leaves the RNG state as it was. An `exit` is a failure, which [`Self::take_exit_status`] tells apart.
    pub fn call(&mut self, function: &Function, arguments: &[Value]) -> Result<Vec<Value>, RunError> {
        let (results, _) = self.execute(function, arguments, Timing::Off)?;
        self.host.exit_status.map_or(Ok(results), |status| Err(HostError::exited(status).into()))
    }

    /// As [`Self::call`], and also tells what the call did. After an `exit`, it succeeds without results.
    pub fn call_reporting(
        &mut self,
        function: &Function,
        arguments: &[Value],
        timing: Timing,
    ) -> Result<(Vec<Value>, Report), RunError> {
        let (results, mut report) = self.execute(function, arguments, timing)?;
        report.gpus = self.devices.iter_mut().filter_map(|device| device.gpu_name().map(str::to_owned)).collect();
        report.peaks = self.pools.peaks().collect();
        report.compile_counts = self.compile_counts();
        Ok((results, report))
    }

    fn execute(
        &mut self,
        function: &Function,
        arguments: &[Value],
        timing: Timing,
    ) -> Result<(Vec<Value>, Report), RunError> {
        if !Rc::ptr_eq(&function.machine, &self.identity) {
            return Err(HostError::new("this function was loaded on another machine").into());
        }
        let rng = self.host.rng;
        if timing != Timing::Off {
            // Otherwise each kernel's first launch would be charged with its wait for the compiler.
            let start = Instant::now();
            self.finish_preparing()?;
            function.load_time.update(|so_far| so_far + start.elapsed());
        }
        let outcome = executor::run(self, function, arguments, timing);
        // No compiler outlives the call, since the caller may fork or exit.
        let prepared = self.finish_preparing();
        let outcome = outcome.and_then(|results| prepared.map(|()| results));
        self.host.end_run(outcome).inspect_err(|_| {
            (self.host.rng, self.host.exit_status) = (rng, None);
            for device in self.devices.iter_mut() {
                // The call has reported its first failure. Another GPU's must not be blamed on the next call.
                let _ = device.finish().and_then(|()| device.take_fault());
            }
        })
    }

    pub(crate) fn finish_preparing(&mut self) -> Result<(), RunError> {
        Ok(self.devices.iter_mut().map(|device| device.finish_preparing()).fold(Ok(()), Result::and)?)
    }

    /// Each device compiles all of its kernels at once, so that it can do so in parallel.
    pub(crate) fn prepare_kernels(&mut self, plan: &Plan) -> Result<Vec<KernelHandle>, RunError> {
        let needed = Vec::from_iter(BTreeSet::from_iter(plan.launches.iter().map(|site| (site.device, site.kernel))));
        let mut handles = Vec::new();
        for batch in needed.chunk_by(|(a, _), (b, _)| a == b) {
            let kernels: Vec<_> = batch.iter().map(|&(_, kernel)| plan.kernels[kernel].clone()).collect();
            handles.extend(self.devices[batch[0].0].prepare(&kernels)?);
        }
        let position = |key| needed.partition_point(|&other| other < key);
        Ok(plan.launches.iter().map(|site| handles[position((site.device, site.kernel))].clone()).collect())
    }
}
