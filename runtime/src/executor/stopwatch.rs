//! Times each job between two stamps on the clock of the device that runs it, without making the host wait for each.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Executor, RunError};
use crate::device::{DeviceId, Event, Lane, Stream};
use crate::report::{Interval, Job, Timing, Timings};

pub const HOST: Lane = Lane(DeviceId::Cpu, Stream::Compute);

/// Several times as many jobs as the driver queues before it makes the host wait anyway.
const MAX_UNREAD: usize = 4096;

pub struct Stopwatch {
    timing: Timing,
    start: Instant,
    unread: VecDeque<(Job, Lane, [Event; 2])>,
}

impl Stopwatch {
    /// The time that loading the function took counts as the start of this call.
    pub fn start(timing: Timing, load_time: Duration, timings: &mut Timings) -> Self {
        if timing != Timing::Off {
            let seconds = 0.0..load_time.as_secs_f64();
            timings.add(Interval { job: Job::Compiling, device: HOST.0, stream: HOST.1, seconds }, timing);
        }
        Self { timing, start: Instant::now() - load_time, unread: VecDeque::new() }
    }
}

impl Executor<'_> {
    /// Does `work`, which runs `job` on `lane` or queues it there.
    #[inline]
    pub(super) fn clock<T>(
        &mut self,
        job: Job,
        lane: Lane,
        work: impl FnOnce(&mut Self) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        let is_timed = self.stopwatch.timing != Timing::Off;
        let start = if is_timed { Some(self.machine.devices[lane.0].stamp(lane.1)?) } else { None };
        let result = work(self)?;
        if let Some(start) = start {
            // The caller has yet to guard the job's buffers, so it must not be left running.
            self.end(job, lane, start).inspect_err(|_| drop(self.machine.devices.finish(lane.0)))?;
        }
        Ok(result)
    }

    pub(super) fn stop_the_clock(&mut self) -> Result<(), RunError> {
        if self.stopwatch.timing != Timing::Off {
            self.report.timings.seconds = self.stopwatch.start.elapsed().as_secs_f64();
        }
        self.read_all_but(0)
    }

    fn end(&mut self, job: Job, lane: Lane, start: Event) -> Result<(), RunError> {
        let end = self.machine.devices[lane.0].stamp(lane.1)?;
        self.stopwatch.unread.push_back((job, lane, [start, end]));
        self.read_all_but(MAX_UNREAD)
    }

    fn read_all_but(&mut self, kept: usize) -> Result<(), RunError> {
        let Stopwatch { timing, start, unread } = &mut self.stopwatch;
        for (job, Lane(device, stream), stamps) in unread.drain(..unread.len().saturating_sub(kept)) {
            let [from, to] = stamps.map(|stamp| self.machine.devices[device].read_stamp(stamp));
            let [from, to] = [from?, to?].map(|time| time.duration_since(*start).as_secs_f64());
            self.report.timings.add(Interval { job, device, stream, seconds: from..to }, *timing);
        }
        Ok(())
    }
}
