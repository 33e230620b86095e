//! What a machine offers a program that calls its functions between work of its own.

use crate::device::{DeviceId, Stream};
use crate::executor::RunError;
use crate::host::{Effects, RngState};
use crate::machine::{Machine, Tensor};
use crate::memory::Purpose;

impl Machine {
    pub fn rng(&self) -> RngState {
        self.host.rng
    }

    /// Makes the next call draw what the one after [`Self::rng`] did.
    pub fn restore_rng(&mut self, state: RngState) {
        self.host.rng = state;
    }

    /// What the last call did that cannot be taken back.
    pub fn last_effects(&self) -> Effects {
        self.host.last_effects
    }

    /// Keeps the next call's first `count` prints from showing, for a call that repeats one that failed.
    pub fn skip_prints(&mut self, count: u64) {
        self.host.skipped_prints = count;
    }

    /// Lets idle workers sleep at once, where they would spin for the next kernel.
    pub fn rest(&self) {
        self.devices.threads.rest();
    }

    /// The device whose memory holds the tensors of an open `device`. For an emulated GPU, that is the CPU.
    pub fn holder_of(&self, device: DeviceId) -> DeviceId {
        if self.devices.is_open(device) && self.devices.is_real_gpu(device) { device } else { DeviceId::Cpu }
    }

    /// One of this machine's results in memory that nothing else refers to, so that its receiver may write to it. It is
    /// copied if something does, or if it must be `on_host` and is not. All work on it has ended.
    pub fn hand_over(&mut self, result: Tensor, on_host: bool) -> Result<Tensor, RunError> {
        let (source, bytes) = (result.device(), result.buffer.bytes);
        let downloads = on_host && self.holder_of(source) != DeviceId::Cpu;
        if result.buffer.is_writable() && !downloads {
            return Ok(result);
        }
        let (target, stream) = if downloads { (DeviceId::Cpu, Stream::Download) } else { (source, Stream::Compute) };
        let Self { pools, devices, .. } = self;
        let purpose = Purpose::Compute(target);
        let copy = pools.allocate(devices, purpose, bytes).map_err(|it| RunError::allocating(it, purpose, bytes))?;
        // SAFETY: both buffers have this many bytes, the call has waited for the result, and the host waits below.
        let queued = unsafe { devices[source].copy(stream, result.address(), copy.address(), bytes) };
        queued.and(devices.finish(source))?;
        // An interrupt leaves a copy on the CPU unfinished, and a mapped file may have changed under it.
        self.check_interrupt().and(self.environment().files.end_run())?;
        Ok(Tensor::dense(copy, result.dtype(), result.shape())?)
    }
}
