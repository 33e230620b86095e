//! The timings of a run's jobs, which are collected only on request.

use std::collections::HashMap;
use std::ops::Range;

use crate::device::{DeviceId, Stream};
use crate::plan::{Origin, Plan};

/// A trace viewer can open about this many intervals.
const MAX_INTERVALS: usize = 1_000_000;

/// Timing costs a little for each job, so a run does only as much as is asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    Off,
    Totals,
    Timeline,
}

/// Something that takes time. Positions are in the plan's lists of launches, transfers and syncs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Job {
    /// Compiling all the kernels, before the first step.
    Compiling,
    Kernel(usize),
    /// The copy that a launch makes of an update's target.
    Clone(usize),
    /// One piece of a copy between devices.
    Copy(usize),
    /// The host's part in a copy: filling staging, and waiting for some to be free.
    Staging(usize),
    Wait(usize),
    /// Slow work that only the host can do, such as `save`.
    Host(&'static str, Origin),
    /// The host's wait for what is still queued after the last step.
    Finishing,
}

impl Job {
    pub fn origin(self, plan: &Plan) -> Option<Origin> {
        match self {
            Self::Kernel(position) | Self::Clone(position) => Some(plan.launches[position].origin),
            Self::Copy(position) | Self::Staging(position) => Some(plan.transfers[position].origin),
            Self::Wait(position) => Some(plan.syncs[position].origin),
            Self::Host(_, origin) => Some(origin),
            Self::Compiling | Self::Finishing => None,
        }
    }
}

pub struct Interval {
    pub job: Job,
    /// The host is the CPU's compute stream.
    pub device: DeviceId,
    pub stream: Stream,
    /// The interval's start and end, counted from the start of the run.
    pub seconds: Range<f64>,
}

#[derive(Default)]
pub struct Timings {
    /// The duration of the whole run.
    pub seconds: f64,
    pub totals: HashMap<Job, f64>,
    pub timeline: Vec<Interval>,
    /// How many intervals came after the timeline was full.
    pub left_out: u64,
}

impl Timings {
    pub(crate) fn add(&mut self, interval: Interval, timing: Timing) {
        *self.totals.entry(interval.job).or_default() += interval.seconds.end - interval.seconds.start;
        match timing {
            Timing::Timeline if self.timeline.len() < MAX_INTERVALS => self.timeline.push(interval),
            Timing::Timeline => self.left_out += 1,
            Timing::Off | Timing::Totals => {}
        }
    }

    pub fn total(&self, job: Job) -> f64 {
        self.totals.get(&job).copied().unwrap_or(0.0)
    }
}
