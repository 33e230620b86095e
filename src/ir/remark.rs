//! Optimization remarks: what the passes did with a copy, and why they did no more. `tl explain` and the IR text show
//! them.

use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Remark {
    /// The copy is made once for each chunk of a larger tensor, which has this many chunks.
    pub chunks: Option<u64>,
    /// Why a large copy is made whole before its first use, and not in chunks.
    pub no_chunks: Option<NoChunks>,
    /// Why the copy cannot be prefetched an iteration early, although the host waits in its loop.
    pub no_prefetch: Option<NoPrefetch>,
    /// The copy is one of this many items of a stacked tensor, which are read again and so may stay on the GPU.
    pub stack_items: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NoChunks {
    NotRowWise,
    NeededAgain,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NoPrefetch {
    SourceChanges,
    UnknownChoice,
    SharedWork,
}

impl fmt::Display for NoChunks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotRowWise => "the work that reads it does not go row by row",
            Self::NeededAgain => "later work needs all of it",
        })
    }
}

impl fmt::Display for NoPrefetch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SourceChanges => "the loop itself makes or changes the data",
            Self::UnknownChoice => "which data the next iteration needs is not known until this one ends",
            Self::SharedWork => "the CPU's own work needs the same data, which is costly to make twice",
        })
    }
}
