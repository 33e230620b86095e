//! Times each job between two stamps on the clock of the device that runs it, without making the host wait for each.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Executor, RunError};
use crate::device::{DeviceId, Event, Stream, StreamId};
use crate::report::{Interval, Job, Timing, Timings};

pub const HOST: StreamId = StreamId(DeviceId::Cpu, Stream::Compute);

/// This many jobs may have unread stamps. It is several times what the driver queues before it makes the host wait
/// anyway.
const MAX_UNREAD: usize = 4096;

pub struct Profiler {
    timing: Timing,
    start: Instant,
    unread: VecDeque<(Job, StreamId, [Event; 2])>,
}

impl Profiler {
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
    pub(super) fn is_profiling(&self) -> bool {
        self.profiler.timing != Timing::Off
    }

    /// Does `work`, which runs `job` on `stream` or queues it there.
    #[inline]
    pub(super) fn time_job<T>(
        &mut self,
        job: Job,
        stream: StreamId,
        work: impl FnOnce(&mut Self) -> Result<T, RunError>,
    ) -> Result<T, RunError> {
        let start = if self.is_profiling() { Some(self.machine.devices[stream.0].stamp(stream.1)?) } else { None };
        let result = work(self)?;
        if let Some(start) = start {
            // The caller has not yet recorded that the job uses its buffers, so on an error the job must not be left
            // running.
            self.end(job, stream, start).inspect_err(|_| drop(self.machine.devices.finish(stream.0)))?;
        }
        Ok(result)
    }

    pub(super) fn finish_profile(&mut self) -> Result<(), RunError> {
        if self.is_profiling() {
            self.report.timings.seconds = self.profiler.start.elapsed().as_secs_f64();
        }
        self.read_all_but(0)
    }

    fn end(&mut self, job: Job, stream: StreamId, start: Event) -> Result<(), RunError> {
        let end = self.machine.devices[stream.0].stamp(stream.1)?;
        self.profiler.unread.push_back((job, stream, [start, end]));
        self.read_all_but(MAX_UNREAD)
    }

    fn read_all_but(&mut self, unread_limit: usize) -> Result<(), RunError> {
        let Profiler { timing, start, unread } = &mut self.profiler;
        for (job, StreamId(device, stream), stamps) in unread.drain(..unread.len().saturating_sub(unread_limit)) {
            let [from, to] = stamps.map(|stamp| self.machine.devices[device].read_stamp(stamp));
            let [from, to] = [from?, to?].map(|time| time.duration_since(*start).as_secs_f64());
            self.report.timings.add(Interval { job, device, stream, seconds: from..to }, *timing);
        }
        Ok(())
    }
}
