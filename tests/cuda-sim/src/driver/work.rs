//! The kinds of work that a stream holds, and running them.

use super::Driver;
use super::gemm::Gemm;
use super::record::Awaited;
use super::schedule::{Clock, Job};
use crate::counts::KernelCounts;
use crate::error::{NOT_READY, Result};
use crate::execute::KernelCall;
use crate::memory::{Footprint, Home, Span, Use};
use std::fmt;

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
    /// A placeholder that orders a download to pageable memory. The calling thread does the copy itself.
    Read(Span),
    Kernel(KernelCall),
    Gemm(Box<Gemm>),
}

/// How a job is described in messages and in the record. The copies and the memset have their sizes in bytes.
pub enum Summary {
    Upload(usize),
    Download(usize),
    Copy(usize),
    Peer(usize),
    Memset(usize),
    Kernel(String),
    /// m, n, k and the batch.
    Gemm([usize; 4]),
}

impl fmt::Display for Summary {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Upload(bytes) => write!(out, "an upload of {bytes} bytes"),
            Self::Download(bytes) => write!(out, "a download of {bytes} bytes"),
            Self::Copy(bytes) => write!(out, "a device copy of {bytes} bytes"),
            Self::Peer(bytes) => write!(out, "a peer copy of {bytes} bytes"),
            Self::Memset(bytes) => write!(out, "a memset of {bytes} bytes"),
            Self::Kernel(name) => write!(out, "kernel {name}"),
            Self::Gemm([m, n, k, _]) => write!(out, "a cuBLAS product with m, n, k = {m}, {n}, {k}"),
        }
    }
}

impl Driver {
    pub fn enqueue(&mut self, stream: usize, summary: Summary, work: Work) -> Result {
        let spans = if let Work::Copy { to, from } = &work { vec![to.clone(), from.clone()] } else { Vec::new() };
        let after = self.schedule.end_of(stream);
        let ticket = self.schedule.push(stream, summary.to_string(), work);
        if let Some(record) = &mut self.record {
            record.job(&ticket, &summary, after);
        }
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

    /// Runs the jobs up to a goal. This does not count as a wait, so it orders nothing for the host.
    pub fn run_until(&mut self, goal: &Clock) -> Result {
        while let Some(job) = self.schedule.next_toward(goal) {
            self.run(&job)?;
        }
        Ok(())
    }

    pub fn wait(&mut self, on: Awaited, goal: &Clock) -> Result {
        self.count_wait(on, goal);
        self.complete(goal)
    }

    pub fn count_wait(&mut self, on: Awaited, goal: &Clock) {
        self.counts.host_waits += 1;
        if let Some(record) = &mut self.record {
            record.wait("wait", self.call, on, goal);
        }
    }

    /// The first query of unfinished work finds it unfinished, and the next finishes it, so polling always ends.
    pub fn poll(&mut self, on: Awaited, goal: &Clock, polled_before: bool) -> Result {
        if !polled_before && !self.schedule.has_run(goal) {
            return Err(NOT_READY);
        }
        if let Some(record) = &mut self.record {
            record.wait("query", self.call, on, goal);
        }
        self.complete(goal)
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

    /// If asked to, flips the top bit of the exponent of the last number, which no tolerance hides.
    fn damage(&mut self, span: &Span) -> Result {
        if self.settings.damage
            && let Some(last) = self.memory.bytes(span)?.last_mut()
        {
            *last ^= 0x40;
        }
        Ok(())
    }

    fn perform(&mut self, work: &Work) -> Result<Vec<Footprint>> {
        match work {
            Work::Copy { to, from } => {
                self.hazards.before_overwriting(to, &mut self.memory)?;
                if self.memory.home(to) == Home::Pinned {
                    self.damage(from)?;
                }
                self.memory.copy(to, from)?;
                Ok(vec![from.used(Use::Read), to.used(Use::Write)])
            }
            Work::Fill { to, pattern } => {
                let pieces = self.memory.bytes(to)?.chunks_exact_mut(pattern.len());
                pieces.for_each(|piece| piece.copy_from_slice(pattern));
                Ok(vec![to.used(Use::Write)])
            }
            Work::Read(from) => self.damage(from).map(|()| vec![from.used(Use::Read)]),
            Work::Gemm(gemm) => gemm.run(&mut self.memory),
            Work::Kernel(launch) => {
                let mut counts = KernelCounts { launches: 1, ..KernelCounts::default() };
                let footprints = launch.run(&mut self.memory, self.settings.counts.is_some().then_some(&mut counts));
                self.counts.kernels.entry(launch.kernel.name.clone()).or_default().add(&counts);
                footprints
            }
        }
    }
}
