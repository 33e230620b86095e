//! What a dry run finds out about each step of a plan.

use crate::plan::Origin;
use crate::report::CloneReason;

#[derive(Clone, Copy, Default)]
pub struct Stats {
    pub sums: Sums,
    /// For a launch, the copies that it makes of its targets, and why it made the last.
    pub clones: Sums,
    pub clone_reason: CloneReason,
    pub certainty: Certainty,
    pub has_unknown_size: bool,
    /// For a loop, whether only the run can count its iterations.
    pub is_open: bool,
    /// For a copy, the largest number of bytes copied at once.
    pub max_bytes: usize,
    /// For a copy, whether it needs no staging.
    pub is_direct: bool,
    /// For an upload, whether it was evicted from the residency cache before its next use.
    pub is_streamed: bool,
    /// For an upload, the wait that has left the GPU idle. For a download, the next wait.
    pub wait: Option<Origin>,
    /// For an upload or a CPU kernel, the download that its data was made from.
    pub from_download: Option<Origin>,
}

#[derive(Clone, Copy, Default)]
pub struct Sums {
    /// How many times the step runs. For a loop, the number of iterations.
    pub count: f64,
    pub bytes: f64,
    /// For a wait, how long the GPU stands idle after it.
    pub seconds: f64,
    /// How many of the copies can overlap with a kernel.
    pub overlapped: f64,
}

/// How far a count can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    #[default]
    Exact,
    /// A loop around it was too long to follow to its end, and its iterations differ.
    About,
    /// The count is an upper bound, since it depends on a condition on a tensor's elements.
    AtMost,
    /// Only the run can tell how many iterations a loop around it has.
    Open,
}

impl Sums {
    pub fn plus(self, factor: f64, other: Self) -> Self {
        Self {
            count: self.count + factor * other.count,
            bytes: self.bytes + factor * other.bytes,
            seconds: self.seconds + factor * other.seconds,
            overlapped: self.overlapped + factor * other.overlapped,
        }
    }
}

impl Stats {
    pub fn merge(&mut self, other: &Self) {
        *self = Self {
            sums: self.sums.plus(1.0, other.sums),
            clones: self.clones.plus(1.0, other.clones),
            clone_reason: if other.clones.count > 0.0 { other.clone_reason } else { self.clone_reason },
            certainty: self.certainty.max(other.certainty),
            has_unknown_size: self.has_unknown_size || other.has_unknown_size,
            is_open: self.is_open || other.is_open,
            max_bytes: self.max_bytes.max(other.max_bytes),
            is_direct: self.is_direct || other.is_direct,
            is_streamed: self.is_streamed || other.is_streamed,
            wait: other.wait.or(self.wait),
            from_download: other.from_download.or(self.from_download),
        };
    }
}
