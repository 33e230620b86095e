//! Streams, and the order that the host, streams and events impose on queued work.

use super::work::Work;
use std::collections::VecDeque;
use std::fmt;

/// A vector clock: for each stream, how many of its jobs come before.
#[derive(Clone, Default)]
pub struct Clock(Vec<u64>);

impl Clock {
    fn get(&self, stream: usize) -> u64 {
        self.0.get(stream).copied().unwrap_or(0)
    }

    pub fn jobs(&self) -> &[u64] {
        &self.0
    }

    fn raise(&mut self, stream: usize, jobs: u64) {
        self.0.resize(self.0.len().max(stream + 1), 0);
        self.0[stream] = self.0[stream].max(jobs);
    }

    pub fn join(&mut self, other: &Self) {
        other.0.iter().enumerate().for_each(|(stream, &jobs)| self.raise(stream, jobs));
    }

    pub fn includes(&self, job: &Ticket) -> bool {
        self.get(job.stream) >= job.place
    }

    fn covers(&self, other: &Self) -> bool {
        other.0.iter().enumerate().all(|(stream, &jobs)| self.get(stream) >= jobs)
    }
}

/// Names a job, and says where it stands in its stream.
#[derive(Clone)]
pub struct Ticket {
    pub stream: usize,
    pub place: u64,
    pub gpu: usize,
    what: String,
}

impl fmt::Display for Ticket {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (job {} of stream {} on GPU {})", self.what, self.place, self.stream, self.gpu)
    }
}

pub struct Job {
    pub ticket: Ticket,
    /// Everything that this job is ordered after.
    pub after: Clock,
    pub work: Work,
    arrival: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum StreamKind {
    Legacy,
    Blocking,
    NonBlocking,
}

pub struct Stream {
    pub gpu: usize,
    pub destroyed: bool,
    pub polled: bool,
    /// Everything that the stream's next job will be ordered after.
    pub clock: Clock,
    kind: StreamKind,
    queue: VecDeque<Job>,
}

#[derive(Default)]
pub struct Schedule {
    /// Each GPU's legacy default stream comes first, under the GPU's number.
    pub streams: Vec<Stream>,
    /// What the host has waited for.
    pub host: Clock,
    pub arrivals: u64,
    started: Clock,
    random: Option<u64>,
}

impl Schedule {
    pub fn new(gpus: usize, seed: Option<u64>) -> Self {
        let mut schedule = Self { random: seed, ..Self::default() };
        for gpu in 0..gpus {
            schedule.create(gpu, StreamKind::Legacy);
        }
        schedule
    }

    pub fn create(&mut self, gpu: usize, kind: StreamKind) -> usize {
        self.streams.push(Stream {
            gpu,
            kind,
            destroyed: false,
            polled: false,
            clock: Clock::default(),
            queue: VecDeque::new(),
        });
        self.streams.len() - 1
    }

    /// Everything queued so far on the streams that `choose` picks.
    pub fn all(&self, choose: impl Fn(&Stream) -> bool) -> Clock {
        let mut clock = Clock::default();
        self.streams.iter().filter(|stream| choose(stream)).for_each(|stream| clock.join(&stream.clock));
        clock
    }

    /// Everything that is ordered before the present end of a stream.
    pub fn end_of(&self, stream: usize) -> Clock {
        let Stream { gpu, kind, clock, .. } = &self.streams[stream];
        let mut end = self.all(|other| {
            use StreamKind::{Blocking, Legacy};
            other.gpu == *gpu && matches!((kind, other.kind), (Legacy, Blocking) | (Blocking, Legacy))
        });
        end.join(clock);
        end.join(&self.host);
        end
    }

    pub fn push(&mut self, stream: usize, what: String, work: Work) -> Ticket {
        let after = self.end_of(stream);
        let ticket = Ticket { stream, place: after.get(stream) + 1, gpu: self.streams[stream].gpu, what };
        self.arrivals += 1;
        let target = &mut self.streams[stream];
        target.polled = false;
        target.clock = after.clone();
        target.clock.raise(stream, ticket.place);
        target.queue.push_back(Job { ticket: ticket.clone(), after, work, arrival: self.arrivals });
        ticket
    }

    pub fn has_run(&self, clock: &Clock) -> bool {
        self.started.covers(clock)
    }

    /// Whether every job that is still to run, or to be queued, is ordered after this one.
    pub fn is_history(&self, job: &Ticket) -> bool {
        self.host.includes(job) && self.heads().all(|head| head.after.includes(job))
    }

    /// The next job to run in order to reach a goal. Unless the order is random, it is the newest that is ready, which
    /// is the order most likely to expose a missing wait.
    pub fn next_toward(&mut self, goal: &Clock) -> Option<Job> {
        let mut ready = self.ready(|job| goal.includes(&job.ticket));
        ready.sort_unstable();
        let choice = self.draw(ready.len()).unwrap_or(ready.len().checked_sub(1)?);
        self.start(ready[choice].1)
    }

    /// In a random order, a job sometimes runs before anything waits for it.
    pub fn next_unasked(&mut self) -> Option<Job> {
        self.draw(5).filter(|&chance| chance < 2)?;
        let ready = self.ready(|_| true);
        let choice = self.draw(ready.len())?;
        self.start(ready[choice].1)
    }

    fn heads(&self) -> impl Iterator<Item = &Job> {
        self.streams.iter().filter_map(|stream| stream.queue.front())
    }

    /// The jobs that the goal needs and that are ready to run, each as its arrival number and its stream.
    fn ready(&self, wanted: impl Fn(&Job) -> bool) -> Vec<(u64, usize)> {
        let ready = self.heads().filter(|job| wanted(job) && self.has_run(&job.after));
        ready.map(|job| (job.arrival, job.ticket.stream)).collect()
    }

    fn start(&mut self, stream: usize) -> Option<Job> {
        let job = self.streams[stream].queue.pop_front()?;
        self.started.raise(stream, job.ticket.place);
        Some(job)
    }

    /// A random number below `limit`, if the order is random.
    pub fn draw(&mut self, limit: usize) -> Option<usize> {
        let state = self.random.as_mut()?;
        *state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        ((*state >> 33) as usize).checked_rem(limit)
    }
}
