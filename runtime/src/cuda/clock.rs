//! Times a GPU's work with events, and converts their timestamps to the host's clock.

use std::ptr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use cudarc::driver::sys::{CUevent, CUevent_flags, CUstream};

use super::context::Context;
use super::driver::{call, check};
use crate::device::{DeviceError, Stream};

const DOING: &str = "timing the GPU's work";

/// The GPU's context must be current during every call.
#[derive(Default)]
pub struct Clock {
    /// For each stream, the stamp that was read last and its time. The next is measured from it, because the driver
    /// gives an interval as an f32, in which a long one would lose precision.
    anchors: Option<[(Rc<Stamp>, Instant); 3]>,
}

pub struct Stamp {
    handle: CUevent,
    stream: Stream,
    context: Rc<Context>,
}

impl Clock {
    /// The first stamp waits for its stream, to relate the GPU's clock to the host's.
    pub fn stamp(&mut self, context: &Rc<Context>, stream: Stream, queue: CUstream) -> Result<Stamp, DeviceError> {
        if self.anchors.is_none() {
            let first = Rc::new(Stamp::record(context, stream, queue)?);
            first.wait()?;
            let now = Instant::now();
            self.anchors = Some(std::array::from_fn(|_| (first.clone(), now)));
        }
        Stamp::record(context, stream, queue)
    }

    pub fn read(&mut self, stamp: Rc<Stamp>) -> Result<Instant, DeviceError> {
        let (anchor, time) = &mut self.anchors.as_mut().expect("a stamp sets the clock")[stamp.stream as usize];
        let mut milliseconds = 0.0;
        stamp.wait()?;
        // SAFETY: both events have happened, and the call writes one number.
        check(DOING, unsafe { call!(cuEventElapsedTime(&mut milliseconds, anchor.handle, stamp.handle)) })?;
        *time += Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default();
        *anchor = stamp;
        Ok(*time)
    }
}

impl Stamp {
    fn record(context: &Rc<Context>, stream: Stream, queue: CUstream) -> Result<Self, DeviceError> {
        let mut handle = ptr::null_mut();
        // SAFETY: it writes one handle.
        check(DOING, unsafe { call!(cuEventCreate(&mut handle, CUevent_flags::CU_EVENT_DEFAULT as u32)) })?;
        let stamp = Self { handle, stream, context: context.clone() };
        // SAFETY: both are alive, and of the current context.
        check(DOING, unsafe { call!(cuEventRecord(handle, queue)) })?;
        Ok(stamp)
    }

    fn wait(&self) -> Result<(), DeviceError> {
        // SAFETY: the event is alive.
        check(DOING, unsafe { call!(cuEventSynchronize(self.handle)) })
    }
}

impl Drop for Stamp {
    fn drop(&mut self) {
        if let Ok(_current) = self.context.enter() {
            // SAFETY: nothing else holds it. If it is still queued, the driver frees it later.
            unsafe { call!(cuEventDestroy_v2(self.handle)) };
        }
    }
}
