//! The order of queued work: which jobs the host and each stream are sure to come after.
//!
//! It is worked out from the waits that were made, and never by asking how far a GPU has got. So a run decides the same
//! each time, also on an emulated GPU, and a wait that would add nothing is not made.

use std::collections::VecDeque;
use std::rc::Rc;

use smallvec::SmallVec;

use super::Devices;
use crate::device::{DeviceError, DeviceId, Event, Stream};

/// How many of a GPU's checkpoints are remembered.
pub const CHECKPOINTS: usize = 4;

/// One stream of one GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lane(pub DeviceId, pub Stream);

/// Whoever can wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Host,
    Lane(Lane),
}

/// A point in a lane.
pub struct Mark {
    pub lane: Lane,
    event: Event,
    after: Clock,
}

/// For each lane, how many of its jobs come before some point.
#[derive(Clone, Default)]
struct Clock(SmallVec<[(Lane, u64); 6]>);

#[derive(Default)]
pub(super) struct Order {
    host: Clock,
    lanes: Vec<(Lane, Queue)>,
}

#[derive(Default)]
struct Queue {
    end: Clock,
    /// A mark at its end, unless a job or a wait has been added since.
    last_mark: Option<Rc<Mark>>,
    /// For a compute lane, its end at the time of the latest uploads, oldest first.
    checkpoints: VecDeque<Rc<Mark>>,
}

impl Clock {
    fn jobs(&self, lane: Lane) -> u64 {
        self.0.iter().find(|(other, _)| *other == lane).map_or(0, |(_, jobs)| *jobs)
    }

    fn raise(&mut self, lane: Lane, jobs: u64) {
        match self.0.iter_mut().find(|(other, _)| *other == lane) {
            Some((_, known)) => *known = jobs.max(*known),
            None => self.0.push((lane, jobs)),
        }
    }

    fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|&(lane, jobs)| self.raise(lane, jobs));
    }
}

impl Order {
    fn queue(&self, lane: Lane) -> Option<&Queue> {
        self.lanes.iter().find(|(other, _)| *other == lane).map(|(_, queue)| queue)
    }

    fn queue_mut(&mut self, lane: Lane) -> &mut Queue {
        let position = self.lanes.iter().position(|(other, _)| *other == lane).unwrap_or_else(|| {
            self.lanes.push((lane, Queue::default()));
            self.lanes.len() - 1
        });
        &mut self.lanes[position].1
    }

    /// How many of `lane`'s jobs come before whatever `actor` does next.
    fn behind(&self, actor: Actor, lane: Lane) -> u64 {
        let own = match actor {
            Actor::Host => None,
            Actor::Lane(own) => self.queue(own),
        };
        own.map_or(0, |queue| queue.end.jobs(lane)).max(self.host.jobs(lane))
    }
}

impl Devices {
    /// Notes that a job has been put on `lane`, and gives its number, which counts from 1.
    pub fn count_job(&mut self, lane: Lane) -> u64 {
        let queue = self.order.queue_mut(lane);
        let job = queue.end.jobs(lane) + 1;
        queue.end.raise(lane, job);
        queue.last_mark = None;
        job
    }

    /// How many kernels `gpu` has been given.
    pub fn kernels(&self, gpu: DeviceId) -> u64 {
        let compute = Lane(gpu, Stream::Compute);
        self.order.behind(Actor::Lane(compute), compute)
    }

    /// How many of `gpu`'s kernels come before its next upload.
    pub fn kernels_before_upload(&self, gpu: DeviceId) -> u64 {
        self.order.behind(Actor::Lane(Lane(gpu, Stream::Upload)), Lane(gpu, Stream::Compute))
    }

    /// The point after all that is now on `lane`.
    pub fn mark(&mut self, lane: Lane) -> Result<Rc<Mark>, DeviceError> {
        if let Some(mark) = &self.order.queue_mut(lane).last_mark {
            return Ok(mark.clone());
        }
        let event = self[lane.0].record(lane.1)?;
        let queue = self.order.queue_mut(lane);
        Ok(queue.last_mark.insert(Rc::new(Mark { lane, event, after: queue.end.clone() })).clone())
    }

    pub fn is_past(&self, actor: Actor, mark: &Mark) -> bool {
        mark.after.0.iter().all(|&(lane, jobs)| self.order.behind(actor, lane) >= jobs)
    }

    /// Makes what `actor` does next come after `mark`.
    pub fn wait(&mut self, actor: Actor, mark: &Mark) -> Result<(), DeviceError> {
        if self.is_past(actor, mark) {
            return Ok(());
        }
        let Actor::Lane(lane) = actor else {
            self[mark.lane.0].synchronize(&mark.event)?;
            self.order.host.join(&mark.after);
            return Ok(());
        };
        if self.is_real_gpu(lane.0) && self.is_real_gpu(mark.lane.0) {
            self[lane.0].wait(lane.1, &mark.event)?;
        } else {
            // An emulated GPU's jobs are done by the host, as soon as they are queued.
            self[mark.lane.0].synchronize(&mark.event)?;
        }
        let queue = self.order.queue_mut(lane);
        queue.end.join(&mark.after);
        queue.last_mark = None;
        Ok(())
    }

    /// Makes the host wait for all of a device's streams.
    pub fn finish(&mut self, id: DeviceId) -> Result<(), DeviceError> {
        self[id].finish()?;
        let Order { host, lanes } = &mut self.order;
        lanes.iter().filter(|(lane, _)| lane.0 == id).for_each(|(_, queue)| host.join(&queue.end));
        Ok(())
    }

    /// Remembers how far `gpu`'s kernels go, so that a later upload can wait for these and not for newer ones.
    pub fn checkpoint(&mut self, gpu: DeviceId) -> Result<(), DeviceError> {
        if self.kernels_at_checkpoint(gpu, 0) < self.kernels(gpu) {
            let compute = Lane(gpu, Stream::Compute);
            let mark = self.mark(compute)?;
            let checkpoints = &mut self.order.queue_mut(compute).checkpoints;
            checkpoints.push_back(mark);
            checkpoints.drain(..checkpoints.len().saturating_sub(CHECKPOINTS));
        }
        Ok(())
    }

    /// How many of `gpu`'s kernels come before the checkpoint that is `age` older than its newest.
    pub fn kernels_at_checkpoint(&self, gpu: DeviceId, age: usize) -> u64 {
        let compute = Lane(gpu, Stream::Compute);
        let checkpoint = self.order.queue(compute).and_then(|queue| queue.checkpoints.iter().nth_back(age));
        checkpoint.map_or(0, |mark| mark.after.jobs(compute))
    }

    /// Makes `actor` wait for the kernel of this number, and for as few later ones as can be.
    pub fn wait_for_kernel(&mut self, actor: Actor, gpu: DeviceId, kernel: u64) -> Result<(), DeviceError> {
        let compute = Lane(gpu, Stream::Compute);
        if self.order.behind(actor, compute) >= kernel {
            return Ok(());
        }
        let checkpoints = &self.order.queue_mut(compute).checkpoints;
        let earliest = checkpoints.iter().find(|mark| mark.after.jobs(compute) >= kernel).cloned();
        let mark = earliest.map_or_else(|| self.mark(compute), Ok)?;
        self.wait(actor, &mark)
    }
}
