//! Estimates when each job runs: the host and each stream take their jobs in order, and wait as the plan says.

use std::collections::BTreeMap;
use std::ops::Range;

use tl_runtime::device::{DeviceId, Stream};
use tl_runtime::plan::PIECE_BYTES;
use tl_runtime::{Pinning, Transfers};

use super::rates;

pub type StreamId = (DeviceId, Stream);

pub const HOST: StreamId = (DeviceId::Cpu, Stream::Compute);

/// A picture stops at this many bars, since more would be unreadable.
const MAX_BARS: usize = 5000;

/// A point in time on a stream.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Point {
    time: f64,
    /// How many of its GPU's kernels come before it.
    kernels: u64,
}

/// A job, or the host's part in one.
pub struct Bar {
    pub site: usize,
    pub stream: StreamId,
    pub seconds: Range<f64>,
}

#[derive(Default)]
pub struct Picture {
    pub bars: Vec<Bar>,
    /// Where iterations were left out: when, of which loop, and how many if that is known.
    pub cuts: Vec<(f64, usize, Option<u64>)>,
}

pub struct Timeline {
    transfers: Transfers,
    ends: BTreeMap<StreamId, Point>,
    /// How many of each GPU's kernels the host has waited for.
    awaited: BTreeMap<DeviceId, u64>,
    pub picture: Option<Picture>,
}

impl Picture {
    pub fn is_full(&self) -> bool {
        self.bars.len() >= MAX_BARS
    }
}

impl Timeline {
    pub fn new(transfers: Transfers, picture: Option<Picture>) -> Self {
        Self { transfers, ends: BTreeMap::new(), awaited: BTreeMap::new(), picture }
    }

    pub fn end_of(&self, stream: StreamId) -> Point {
        self.ends.get(&stream).copied().unwrap_or_default()
    }

    /// When all that has been queued is done.
    pub fn end(&self) -> f64 {
        self.ends.values().map(|end| end.time).fold(0.0, f64::max)
    }

    /// Advances every stream by the time of the iterations that were not simulated.
    pub fn delay(&mut self, seconds: f64) {
        self.ends.values_mut().for_each(|end| end.time += seconds);
    }

    pub fn cut(&mut self, site: usize, iterations: Option<u64>) {
        let time = self.end_of(HOST).time;
        self.picture
            .iter_mut()
            .filter(|picture| !picture.is_full())
            .for_each(|it| it.cuts.push((time, site, iterations)));
    }

    /// Schedules a kernel, and gives how long the device was idle before it.
    pub fn kernel(&mut self, site: usize, device: DeviceId, seconds: f64) -> f64 {
        let stream = (device, Stream::Compute);
        if stream != HOST {
            self.run(site, HOST, 0.0, rates::LAUNCH);
        }
        let (now, free) = (self.end_of(HOST).time, self.end_of(stream).time);
        self.run(site, stream, now, seconds);
        self.ends.entry(stream).or_default().kernels += 1;
        (now - free).max(0.0)
    }

    pub fn can_overlap(&self) -> bool {
        self.transfers.overlaps && self.transfers.pinning != Pinning::None
    }

    /// Whether `gpu` has kernels that a copy on `stream` need not wait for.
    pub fn has_kernels_to_run_under(&self, gpu: DeviceId, stream: Stream) -> bool {
        let behind = self.end_of((gpu, stream)).kernels.max(self.awaited.get(&gpu).copied().unwrap_or(0));
        self.can_overlap() && behind < self.end_of((gpu, Stream::Compute)).kernels
    }

    /// Schedules a copy, and gives its duration. A staged upload starts once its first piece is staged.
    pub fn copy(&mut self, site: usize, stream: StreamId, bytes: usize, is_staged: bool) -> f64 {
        let is_pinned = self.transfers.pinning != Pinning::None;
        if !self.transfers.overlaps {
            self.wait_on_host(site, stream.0, self.end_of((stream.0, Stream::Compute)));
        }
        let staging = |bytes: usize| if is_staged && is_pinned { bytes as f64 / rates::STAGING } else { 0.0 };
        let start = self.end_of(HOST).time + rates::LAUNCH + staging(bytes.min(PIECE_BYTES));
        self.run(site, HOST, 0.0, rates::LAUNCH + staging(bytes));
        let on_bus = bytes as f64 / if is_pinned { rates::PINNED_COPY } else { rates::PAGEABLE_COPY };
        let seconds = on_bus.max(staging(bytes.saturating_sub(PIECE_BYTES))) + rates::LAUNCH / 4.0;
        self.run(site, stream, start, seconds);
        if !self.can_overlap() {
            self.wait_on_host(site, stream.0, self.end_of(stream));
        }
        seconds
    }

    /// Makes `stream` wait for a point on one of `gpu`'s streams.
    pub fn wait(&mut self, stream: StreamId, gpu: DeviceId, point: Point) {
        let end = self.ends.entry(stream).or_default();
        end.time = end.time.max(point.time);
        if stream.0 == gpu {
            end.kernels = end.kernels.max(point.kernels);
        }
    }

    pub fn wait_on_host(&mut self, site: usize, gpu: DeviceId, point: Point) {
        self.run(site, HOST, 0.0, (point.time + rates::WAKING - self.end_of(HOST).time).max(rates::LAUNCH));
        let awaited = self.awaited.entry(gpu).or_default();
        *awaited = point.kernels.max(*awaited);
    }

    fn run(&mut self, site: usize, stream: StreamId, earliest: f64, seconds: f64) {
        let end = self.ends.entry(stream).or_default();
        let start = end.time.max(earliest);
        end.time = start + seconds;
        if let Some(picture) = self.picture.as_mut().filter(|picture| seconds > 0.0 && !picture.is_full()) {
            picture.bars.push(Bar { site, stream, seconds: start..end.time });
        }
    }
}
