//! A machine: the devices, memory and output that compiled functions are called with.

mod function;
mod tensor;

use std::io::Write;
use std::rc::Rc;

pub use self::function::Function;
pub use self::tensor::{Tensor, Value};
use crate::cuda::CompileCounts;
use crate::device::DeviceId;
use crate::device::Devices;
use crate::executor::RunError;
use crate::host::{Environment, Host, ReadLine, check_interrupt};
use crate::memory::{Pools, Space};
use crate::plan::Plan;
use crate::value::HostError;

/// What to do about the parts of a plan that are meant for a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GpuPolicy {
    /// Use the GPU if it works, and otherwise interpret them and say so.
    Auto,
    Require,
    /// Interpret them.
    Off,
}

/// Which host memory is page-locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pinning {
    /// A pool for staging, and the tensors that are `@pinned`.
    Auto,
    /// Every tensor that the CPU computes, too.
    All,
    None,
}

/// How copies are made.
#[derive(Clone, Copy, Debug)]
pub struct Transfers {
    pub pinning: Pinning,
    /// Whether copies may overlap with kernels. If not, the host waits for the GPU before and after each copy.
    pub overlaps: bool,
    /// The most bytes that tensors may take on each GPU.
    pub gpu_memory: Option<usize>,
}

pub struct Machine {
    pub transfers: Transfers,
    pub(crate) devices: Devices,
    pub(crate) pools: Pools,
    pub(crate) host: Host,
    policy: GpuPolicy,
    has_noted_missing_library: bool,
    /// Each loaded function holds a clone, whose address tells which machine it belongs to.
    identity: Rc<()>,
}

impl Machine {
    /// `print` writes to `output`.
    pub fn new(policy: GpuPolicy, threads: usize, output: Box<dyn Write>, environment: Environment) -> Self {
        let mut host = Host::new(output, environment);
        host.threads = threads;
        Self {
            devices: Devices::new(threads, host.environment.interrupt.clone()),
            pools: Pools::default(),
            host,
            identity: Rc::new(()),
            transfers: Transfers { pinning: Pinning::Auto, overlaps: true, gpu_memory: None },
            policy,
            has_noted_missing_library: false,
        }
    }

    /// Replaces the process's standard error for `print(..., file=stderr)`.
    pub fn set_error_output(&mut self, output: Box<dyn Write>) {
        self.host.error_output = output;
    }

    /// Replaces the process's standard input for `lines("-")`.
    pub fn set_input(&mut self, read_line: ReadLine) {
        self.host.set_input(read_line);
    }

    /// The status that the last call gave to `exit`, if it ended in that way.
    pub fn take_exit_status(&mut self) -> Option<u8> {
        self.host.exit_status.take()
    }

    /// The compiler takes its files and its interrupt flag from here too.
    pub fn environment(&self) -> &Environment {
        &self.host.environment
    }

    #[inline]
    pub(crate) fn check_interrupt(&self) -> Result<(), HostError> {
        check_interrupt(&self.environment().interrupt)
    }

    /// The totals for all of this machine's GPUs, since they were opened. It waits for the kernels that are compiling.
    pub fn compile_counts(&mut self) -> CompileCounts {
        // A kernel that failed to compile is tried again, and reported, when it is launched.
        _ = self.finish_preparing();
        let counts = self.devices.ids().map(|id| self.devices[id].compile_counts());
        counts.fold(CompileCounts::default(), |total, next| CompileCounts {
            compiled: total.compiled + next.compiled,
            cached: total.cached + next.cached,
        })
    }

    /// Seeds the random generator, as a program's `seed(n)` does.
    pub fn seed(&mut self, seed: i64) {
        self.host.seed(seed);
    }

    /// The first GPU if it works and may be used, or else the CPU.
    pub fn best_device(&mut self) -> DeviceId {
        let first = DeviceId::Cuda(0);
        let is_open = self.devices.is_open(first) || self.policy != GpuPolicy::Off && self.devices.open_gpu(0).is_ok();
        if is_open && self.devices.is_real_gpu(first) { first } else { DeviceId::Cpu }
    }

    /// Opens the GPUs that `plan` needs. If the interpreter had to emulate any, gives a line that says so.
    pub fn open_gpus(&mut self, plan: &Plan) -> Result<Option<String>, RunError> {
        let mut missing = Vec::new();
        for &(ordinal, origin) in &plan.gpus {
            let id = DeviceId::Cuda(ordinal);
            if self.devices.is_open(id) {
                continue;
            }
            if self.policy != GpuPolicy::Off {
                match self.devices.open_gpu(ordinal) {
                    Ok(()) => continue,
                    Err(cause) if self.policy == GpuPolicy::Auto => missing.push((id.to_string(), cause)),
                    Err(cause) => {
                        let error = HostError::new(format!("{id} cannot be used: {cause}"))
                            .with_help("with `--gpu auto`, the CPU runs the parts that are meant for a missing GPU");
                        return Err(RunError { error, origin: Some(origin) });
                    }
                }
            }
            self.devices.emulate_gpu(ordinal);
        }
        let names = missing.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(" and ");
        Ok(missing.first().map(|(_, cause)| format!("running the parts for {names} on the CPU: {cause}")))
    }

    /// The first time that a loaded function would run faster with a library that is missing, gives a line that says so.
    pub fn note_missing_library(&mut self) -> Option<String> {
        let note = self.devices.ids().find_map(|id| self.devices[id].missing_library())?.to_owned();
        (!std::mem::replace(&mut self.has_noted_missing_library, true)).then_some(note)
    }

    /// The bytes that tensors could take on an open device, if it is a real GPU.
    pub fn capacity(&mut self, gpu: DeviceId) -> Result<Option<usize>, RunError> {
        // Kernels take memory too, once they are loaded.
        self.devices[gpu].finish_preparing()?;
        let (reserved, _) = self.pools.reserved_and_in_use(Space::Device(gpu));
        Ok(self.devices[gpu].free_memory()?.map(|free| reserved + free))
    }

    /// Gives back the memory, and closes the files, that no tensor needs.
    pub fn release_unused(&mut self) {
        self.environment().files.close_unused();
        // A GPU that has failed says so when it is next used.
        let _ = self.pools.release_idle(&mut self.devices);
    }

    fn limit_pools(&mut self) -> Result<(), RunError> {
        for gpu in self.devices.ids().filter(|&id| id != DeviceId::Cpu).collect::<Vec<_>>() {
            // The driver and cuBLAS allocate as they go.
            let free = self.devices[gpu].free_memory()?.map_or(usize::MAX, |free| free - (free / 16).min(256 << 20));
            self.pools.limit(gpu, self.transfers.gpu_memory.unwrap_or(usize::MAX), free);
        }
        Ok(())
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.pools.close(self.devices.take());
    }
}
