//! The happens-before order of queued work, tracked with vector clocks: which jobs the host and each stream are sure to
//! come after.
//!
//! The order is derived from the waits that were made, never by asking how far a GPU has got. So every run makes the
//! same decisions, also on an emulated GPU, and redundant waits are skipped.

use std::collections::VecDeque;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Devices;
use crate::device::{DeviceError, DeviceId, Event, Stream};

/// How many of a GPU's checkpoints are remembered.
pub const CHECKPOINTS: usize = 4;

/// One stream of one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StreamId(pub DeviceId, pub Stream);

/// The host or a stream, either of which can wait for queued work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiter {
    Host,
    Stream(StreamId),
}

/// A recorded point in a stream: its event, and the jobs that happen before it.
pub struct SyncPoint {
    pub stream: StreamId,
    event: Event,
    after: VectorClock,
}

/// For each stream, how many of its jobs come before some point.
#[derive(Clone, Default)]
struct VectorClock(SmallVec<[(StreamId, u64); 6]>);

#[derive(Default)]
pub(super) struct HappensBefore {
    host: VectorClock,
    streams: Vec<(StreamId, Queue)>,
}

#[derive(Default)]
struct Queue {
    end: VectorClock,
    /// The point at the end of the stream, unless a job or a wait has been queued since it was recorded.
    last_point: Option<Rc<SyncPoint>>,
    /// For a compute stream, where it ended when each of the latest uploads was issued, oldest first.
    checkpoints: VecDeque<Rc<SyncPoint>>,
}

impl VectorClock {
    fn jobs(&self, stream: StreamId) -> u64 {
        self.0.iter().find(|(other, _)| *other == stream).map_or(0, |(_, jobs)| *jobs)
    }

    fn raise(&mut self, stream: StreamId, jobs: u64) {
        match self.0.iter_mut().find(|(other, _)| *other == stream) {
            Some((_, known)) => *known = jobs.max(*known),
            None => self.0.push((stream, jobs)),
        }
    }

    fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|&(stream, jobs)| self.raise(stream, jobs));
    }
}

impl HappensBefore {
    fn queue(&self, stream: StreamId) -> Option<&Queue> {
        self.streams.iter().find(|(other, _)| *other == stream).map(|(_, queue)| queue)
    }

    fn queue_mut(&mut self, stream: StreamId) -> &mut Queue {
        let position = self.streams.iter().position(|(other, _)| *other == stream).unwrap_or_else(|| {
            self.streams.push((stream, Queue::default()));
            self.streams.len() - 1
        });
        &mut self.streams[position].1
    }

    /// How many of `stream`'s jobs come before whatever `waiter` does next.
    fn jobs_before(&self, waiter: Waiter, stream: StreamId) -> u64 {
        let own = match waiter {
            Waiter::Host => None,
            Waiter::Stream(own) => self.queue(own),
        };
        own.map_or(0, |queue| queue.end.jobs(stream)).max(self.host.jobs(stream))
    }
}

impl Devices {
    /// Notes that a job has been put on `stream`, and gives its number, which counts from 1.
    pub fn count_job(&mut self, stream: StreamId) -> u64 {
        let queue = self.order.queue_mut(stream);
        let job = queue.end.jobs(stream) + 1;
        queue.end.raise(stream, job);
        queue.last_point = None;
        job
    }

    /// How many kernels `gpu` has been given.
    pub fn kernels(&self, gpu: DeviceId) -> u64 {
        let compute = StreamId(gpu, Stream::Compute);
        self.order.jobs_before(Waiter::Stream(compute), compute)
    }

    /// Whether `gpu` has kernels that its next download, or its next upload, need not wait for.
    pub fn has_kernels_beside(&self, gpu: DeviceId, is_download: bool) -> bool {
        let copies = StreamId(gpu, if is_download { Stream::Download } else { Stream::Upload });
        self.order.jobs_before(Waiter::Stream(copies), StreamId(gpu, Stream::Compute)) < self.kernels(gpu)
    }

    /// How many of `gpu`'s kernels come before its next upload.
    pub fn kernels_before_upload(&self, gpu: DeviceId) -> u64 {
        self.order.jobs_before(Waiter::Stream(StreamId(gpu, Stream::Upload)), StreamId(gpu, Stream::Compute))
    }

    /// Records the point after all the work that is now on `stream`.
    pub fn record(&mut self, stream: StreamId) -> Result<Rc<SyncPoint>, DeviceError> {
        if let Some(point) = &self.order.queue_mut(stream).last_point {
            return Ok(point.clone());
        }
        let event = self[stream.0].record(stream.1)?;
        let queue = self.order.queue_mut(stream);
        Ok(queue.last_point.insert(Rc::new(SyncPoint { stream, event, after: queue.end.clone() })).clone())
    }

    pub fn is_past(&self, waiter: Waiter, point: &SyncPoint) -> bool {
        point.after.0.iter().all(|&(stream, jobs)| self.order.jobs_before(waiter, stream) >= jobs)
    }

    /// Makes what `waiter` does next come after `point`.
    pub fn wait(&mut self, waiter: Waiter, point: &SyncPoint) -> Result<(), DeviceError> {
        if self.is_past(waiter, point) {
            return Ok(());
        }
        let Waiter::Stream(stream) = waiter else {
            self[point.stream.0].synchronize(&point.event)?;
            self.order.host.join(&point.after);
            return Ok(());
        };
        if self.is_real_gpu(stream.0) && self.is_real_gpu(point.stream.0) {
            self[stream.0].wait(stream.1, &point.event)?;
        } else {
            // An emulated GPU's jobs are done by the host, as soon as they are queued.
            self[point.stream.0].synchronize(&point.event)?;
        }
        let queue = self.order.queue_mut(stream);
        queue.end.join(&point.after);
        queue.last_point = None;
        Ok(())
    }

    /// Makes the host wait for all of a device's streams.
    pub fn finish(&mut self, id: DeviceId) -> Result<(), DeviceError> {
        self[id].finish()?;
        let HappensBefore { host, streams } = &mut self.order;
        streams.iter().filter(|(stream, _)| stream.0 == id).for_each(|(_, queue)| host.join(&queue.end));
        Ok(())
    }

    /// Records a checkpoint after the kernels that `gpu` has now, so that a later upload can wait for them without
    /// waiting for newer ones.
    pub fn checkpoint(&mut self, gpu: DeviceId) -> Result<(), DeviceError> {
        if self.kernels_at_checkpoint(gpu, 0) < self.kernels(gpu) {
            let compute = StreamId(gpu, Stream::Compute);
            let point = self.record(compute)?;
            let checkpoints = &mut self.order.queue_mut(compute).checkpoints;
            checkpoints.push_back(point);
            checkpoints.drain(..checkpoints.len().saturating_sub(CHECKPOINTS));
        }
        Ok(())
    }

    /// How many of `gpu`'s kernels come before the checkpoint that is `age` older than its newest.
    pub fn kernels_at_checkpoint(&self, gpu: DeviceId, age: usize) -> u64 {
        let compute = StreamId(gpu, Stream::Compute);
        let checkpoint = self.order.queue(compute).and_then(|queue| queue.checkpoints.iter().nth_back(age));
        checkpoint.map_or(0, |point| point.after.jobs(compute))
    }

    /// Makes `waiter` wait for the kernel of this number, and for as few later ones as possible.
    pub fn wait_for_kernel(&mut self, waiter: Waiter, gpu: DeviceId, kernel: u64) -> Result<(), DeviceError> {
        let compute = StreamId(gpu, Stream::Compute);
        if self.order.jobs_before(waiter, compute) >= kernel {
            return Ok(());
        }
        let checkpoints = &self.order.queue_mut(compute).checkpoints;
        let earliest = checkpoints.iter().find(|point| point.after.jobs(compute) >= kernel).cloned();
        let point = earliest.map_or_else(|| self.record(compute), Ok)?;
        self.wait(waiter, &point)
    }
}
