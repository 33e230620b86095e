//! The copies that updates make of their targets, and why they could not write in place.

use std::fmt;

#[derive(Clone, Copy, Default)]
pub struct CloneTotals {
    pub count: u64,
    pub bytes: u64,
    /// That of the last one.
    pub reason: CloneReason,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CloneReason {
    #[default]
    UsedLater,
    ReadsItself,
    ReadOnly,
    Shared,
}

impl CloneTotals {
    pub(crate) fn add(&mut self, bytes: u64, reason: CloneReason) {
        *self = Self { count: self.count + 1, bytes: self.bytes + bytes, reason };
    }
}

impl fmt::Display for CloneReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::UsedLater => "its old value is used later",
            Self::ReadsItself => "the update reads other elements of it",
            Self::ReadOnly => "it is a constant, an argument or a file's data",
            Self::Shared => "another variable holds its old value",
        })
    }
}
