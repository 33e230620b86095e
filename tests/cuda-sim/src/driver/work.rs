//! The kinds of work that a stream holds, and running them.

use super::Driver;
use super::gemm::Gemm;
use super::schedule::{Clock, Job};
use crate::counts::Traffic;
use crate::error::{NOT_READY, Result};
use crate::execute::Launch;
use crate::memory::{Footprint, Home, Span, Use};

pub enum Work {
    Copy {
        to: Span,
        from: Span,
    },
    /// Repeats a pattern. An upload from pageable memory is a pattern as long as its target.
    Fill {
        to: Span,
        pattern: Vec<u8>,
    },
    /// Stands in a stream for a download to pageable memory, which the caller then does.
    Read(Span),
    Launch(Launch),
    Gemm(Box<Gemm>),
}

impl Driver {
    pub fn enqueue(&mut self, stream: usize, what: String, work: Work) -> Result {
        let spans = if let Work::Copy { to, from } = &work { vec![to.clone(), from.clone()] } else { Vec::new() };
        let ticket = self.schedule.push(stream, what, work);
        for span in spans {
            if self.memory.home(&span) == Home::Pinned {
                self.hazards.watch(span, ticket.clone(), &mut self.memory)?;
            }
        }
        Ok(())
    }

    pub(super) fn run_unasked(&mut self) -> Result {
        while let Some(job) = self.schedule.next_unasked() {
            self.run(&job)?;
        }
        Ok(())
    }

    /// Runs jobs without letting the host rely on it.
    pub fn run_until(&mut self, goal: &Clock) -> Result {
        while let Some(job) = self.schedule.next_toward(goal) {
            self.run(&job)?;
        }
        Ok(())
    }

    pub fn wait(&mut self, goal: &Clock) -> Result {
        self.counts.host_waits += 1;
        self.complete(goal)
    }

    /// The first query of unfinished work finds it unfinished, and the next finishes it, so polling always ends.
    pub fn poll(&mut self, goal: &Clock, polled_before: bool) -> Result {
        if polled_before || self.schedule.has_run(goal) { self.complete(goal) } else { Err(NOT_READY) }
    }

    pub(super) fn complete(&mut self, goal: &Clock) -> Result {
        self.run_until(goal)?;
        self.schedule.host.join(goal);
        self.hazards.retire(&self.schedule.host, &mut self.memory)
    }

    fn run(&mut self, job: &Job) -> Result {
        let checked = self.perform(&job.work).and_then(|footprints| {
            footprints.into_iter().try_for_each(|used| self.hazards.record(job, used, &self.schedule, &mut self.memory))
        });
        checked.map_err(|error| error.within(&job.ticket))
    }

    fn perform(&mut self, work: &Work) -> Result<Vec<Footprint>> {
        match work {
            Work::Copy { to, from } => {
                self.hazards.before_overwriting(to, &mut self.memory)?;
                self.memory.copy(to, from)?;
                Ok(vec![from.used(Use::Read), to.used(Use::Write)])
            }
            Work::Fill { to, pattern } => {
                let pieces = self.memory.bytes(to)?.chunks_exact_mut(pattern.len());
                pieces.for_each(|piece| piece.copy_from_slice(pattern));
                Ok(vec![to.used(Use::Write)])
            }
            Work::Read(from) => Ok(vec![from.used(Use::Read)]),
            Work::Gemm(gemm) => gemm.run(&mut self.memory),
            Work::Launch(launch) => {
                let mut traffic = Traffic { launches: 1, ..Traffic::default() };
                let footprints = launch.run(&mut self.memory, self.settings.counts.is_some().then_some(&mut traffic));
                self.counts.kernels.entry(launch.kernel.name.clone()).or_default().add(&traffic);
                footprints
            }
        }
    }
}
