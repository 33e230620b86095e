//! Times kernels on the GPU's own clock, between pairs of events, without making the host wait for each.

use std::collections::VecDeque;
use std::ptr;

use cudarc::driver::sys::{CUevent, CUevent_flags, CUstream};

use super::driver::{self, check};
use crate::device::DeviceError;

const DOING: &str = "timing a kernel";
/// About as many launches as the driver queues before it makes the host wait anyway.
const MOST_PENDING: usize = 1024;

/// The stream's context must be bound during every call.
#[derive(Default)]
pub struct Timers {
    /// A timer, and the events before and after one of its launches.
    pending: VecDeque<(usize, [CUevent; 2])>,
    seconds: Vec<f64>,
}

impl Timers {
    /// Adds the running time of what `queue` puts on `stream` to `timer`.
    pub fn time(
        &mut self,
        timer: usize,
        stream: CUstream,
        queue: impl FnOnce() -> Result<(), DeviceError>,
    ) -> Result<(), DeviceError> {
        self.read_all_but(MOST_PENDING)?;
        let start = record(stream)?;
        queue()?;
        self.pending.push_back((timer, [start, record(stream)?]));
        Ok(())
    }

    pub fn take(&mut self) -> Result<Vec<f64>, DeviceError> {
        self.read_all_but(0)?;
        Ok(std::mem::take(&mut self.seconds))
    }

    fn read_all_but(&mut self, kept: usize) -> Result<(), DeviceError> {
        for (timer, [start, end]) in self.pending.drain(..self.pending.len().saturating_sub(kept)) {
            let mut milliseconds = 0.0;
            // SAFETY: the event is alive.
            check(DOING, unsafe { driver::cuEventSynchronize(end) })?;
            // SAFETY: both events have happened, and the call writes one number.
            check(DOING, unsafe { driver::cuEventElapsedTime(&mut milliseconds, start, end) })?;
            for event in [start, end] {
                // SAFETY: nothing else holds it.
                check(DOING, unsafe { driver::cuEventDestroy_v2(event) })?;
            }
            self.seconds.resize(self.seconds.len().max(timer + 1), 0.0);
            self.seconds[timer] += f64::from(milliseconds) / 1e3;
        }
        Ok(())
    }
}

fn record(stream: CUstream) -> Result<CUevent, DeviceError> {
    let mut event = ptr::null_mut();
    // SAFETY: it writes one handle.
    check(DOING, unsafe { driver::cuEventCreate(&mut event, CUevent_flags::CU_EVENT_DEFAULT as u32) })?;
    // SAFETY: both are alive, and of the bound context.
    check(DOING, unsafe { driver::cuEventRecord(event, stream) })?;
    Ok(event)
}
