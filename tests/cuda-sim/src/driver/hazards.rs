//! Finds conflicts between jobs, and between a job and the host, that nothing orders.
//!
//! The checks follow the order that the program asked for, not the one that the jobs happened to run in.

use super::schedule::{Clock, Job, Schedule, Ticket};
use crate::error::{Result, require, violation};
use crate::memory::{Footprint, Memory, Span, Use};
use std::collections::HashMap;

#[derive(Default)]
pub struct Hazards {
    /// For each allocation, the uses that a later job might not be ordered after.
    uses: HashMap<usize, Vec<(Footprint, Ticket)>>,
    watches: Vec<Watch>,
}

/// Pinned memory that the host must leave alone until it has waited for a copy.
struct Watch {
    span: Span,
    checksum: u64,
    copy: Ticket,
}

impl Hazards {
    /// Checks what a job has just done against the jobs that ran before it.
    pub fn record(&mut self, job: &Job, used: Footprint, schedule: &Schedule, memory: &mut Memory) -> Result {
        let uses = self.uses.entry(used.allocation).or_default();
        for (earlier, other) in
            uses.iter().filter(|(_, other)| other.stream != job.ticket.stream && !job.after.includes(other))
        {
            if let Some(offset) = used.overlap(earlier).filter(|_| used.usage.conflicts_with(earlier.usage)) {
                let (mine, theirs, allocation) =
                    (used.usage.verb(), earlier.usage.verb(), &memory.allocations[used.allocation]);
                let address = allocation.base + offset as u64;
                return Err(violation!(
                    "missing wait: this job {mine} {address:#x}, offset {offset} in {allocation},\n  \
                     which {other} {theirs}, and nothing orders the two"
                ));
            }
        }
        if !used.usage.is_read() {
            for watch in self.watches.iter_mut().filter(|watch| watch.overlaps(&used)) {
                watch.checksum = checksum(memory.bytes(&watch.span)?);
            }
        }
        uses.retain(|(earlier, other)| {
            !(schedule.is_history(other) || other.stream == job.ticket.stream && *earlier == used)
        });
        uses.push((used, job.ticket.clone()));
        Ok(())
    }

    pub fn watch(&mut self, span: Span, copy: Ticket, memory: &mut Memory) -> Result {
        self.watches.push(Watch { checksum: checksum(memory.bytes(&span)?), span, copy });
        Ok(())
    }

    /// Checks the watched memory that a copy is about to overwrite, while the evidence is still there.
    pub fn before_overwriting(&self, span: &Span, memory: &mut Memory) -> Result {
        let written = span.used(Use::Write);
        self.watches.iter().filter(|watch| watch.overlaps(&written)).try_for_each(|watch| watch.verify(memory))
    }

    /// Ends the watches over the copies that the host has now waited for.
    pub fn retire(&mut self, host: &Clock, memory: &mut Memory) -> Result {
        self.watches.extract_if(.., |watch| host.includes(&watch.copy)).try_for_each(|watch| watch.verify(memory))
    }

    /// Checks that the host has waited for the jobs that used an allocation, since freeing does not wait. A job that is
    /// still queued is caught when it runs.
    pub fn before_freeing(&mut self, allocation: usize, host: &Clock, memory: &Memory) -> Result {
        let uses = self.uses.remove(&allocation).unwrap_or_default();
        let copies = self.watches.iter().filter(|watch| watch.span.allocation == allocation).map(|watch| &watch.copy);
        match uses.iter().map(|(_, job)| job).chain(copies).find(|job| !host.includes(job)) {
            Some(job) => {
                Err(violation!("use after free: {} is freed with no wait for {job}", memory.allocations[allocation]))
            }
            None => Ok(()),
        }
    }
}

impl Watch {
    fn overlaps(&self, other: &Footprint) -> bool {
        self.span.allocation == other.allocation && self.span.used(Use::Read).overlap(other).is_some()
    }

    fn verify(&self, memory: &mut Memory) -> Result {
        let Self { span, copy, .. } = self;
        require!(
            checksum(memory.bytes(span)?) == self.checksum,
            "pinned buffer reused too early: the host changed bytes {:?} of {}\n  before it had waited for {copy}",
            span.range,
            memory.allocations[span.allocation]
        );
        Ok(())
    }
}

/// A checksum. Each step is invertible, so a change to a single word always changes the result.
fn checksum(bytes: &[u8]) -> u64 {
    let mix = |sum: u64, word: u64| (sum ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (words, rest) = bytes.as_chunks();
    words.iter().map(|&word| u64::from_le_bytes(word)).chain(rest.iter().map(|&byte| byte.into())).fold(0, mix)
}
