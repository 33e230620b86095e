//! What a run did, as `--report` writes it.

mod clones;
mod timing;

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

pub use self::clones::{CloneReason, CloneTotals};
pub use self::timing::{Interval, Job, Timing, Timings};
use crate::cuda::CompileCounts;
use crate::memory::Space;
use crate::plan::{Origin, Plan, TransferSite};

/// The counts of one run. Each list has an entry for each place in the plan's list of the same name.
pub struct Report {
    /// The model names of the real GPUs that the run used.
    pub gpus: Vec<String>,
    pub(crate) launches: Vec<u64>,
    pub(crate) transfers: Vec<TransferTotals>,
    pub(crate) syncs: Vec<u64>,
    /// By the position of each launch that made any.
    pub clones: BTreeMap<usize, CloneTotals>,
    pub(crate) peaks: Vec<(Space, usize)>,
    /// The machine's totals so far.
    pub(crate) compile_counts: CompileCounts,
    pub timings: Timings,
}

/// The total cost of all the runs of one job.
pub struct Cost {
    pub job: Job,
    pub origin: Origin,
    pub seconds: f64,
    /// The number of launches, copies or waits.
    pub count: u64,
    pub bytes: u64,
}

#[derive(Clone, Default)]
pub(crate) struct TransferTotals {
    pub count: u64,
    pub bytes: u64,
    /// How many pieces the driver was given: in total, and at most for one copy.
    pub pieces: u64,
    pub max_pieces: u64,
    pub has_unpinned: bool,
    pub overlapped_bytes: u64,
}

/// The statistics of one copy.
pub(crate) struct CopyStats {
    /// A position in the plan's transfers.
    pub transfer: usize,
    bytes: u64,
    pub pieces: u64,
    pub is_pinned: bool,
    /// Whether the copy could overlap with kernels that were queued before it.
    pub is_overlapped: bool,
    /// False where an emulated GPU only counts the copy.
    pub moves_data: bool,
}

impl CopyStats {
    pub fn new(transfer: usize, bytes: usize) -> Self {
        Self { transfer, bytes: bytes as u64, pieces: 0, is_pinned: true, is_overlapped: false, moves_data: true }
    }
}

impl TransferTotals {
    pub fn add(&mut self, &CopyStats { bytes, pieces, is_pinned, is_overlapped, .. }: &CopyStats) {
        let overlapped_bytes = if is_overlapped { bytes } else { 0 };
        self.merge(&Self { count: 1, bytes, pieces, max_pieces: pieces, has_unpinned: !is_pinned, overlapped_bytes });
    }

    fn merge(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.pieces = self.pieces.saturating_add(other.pieces);
        self.max_pieces = self.max_pieces.max(other.max_pieces);
        self.has_unpinned |= other.has_unpinned;
        self.overlapped_bytes = self.overlapped_bytes.saturating_add(other.overlapped_bytes);
    }
}

impl Report {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self {
            gpus: Vec::new(),
            launches: vec![0; plan.launches.len()],
            transfers: vec![TransferTotals::default(); plan.transfers.len()],
            syncs: vec![0; plan.syncs.len()],
            clones: BTreeMap::new(),
            peaks: Vec::new(),
            compile_counts: CompileCounts::default(),
            timings: Timings::default(),
        }
    }

    /// The copies as the user sees them: those of one name on one line are one entry, however many steps make them.
    fn copies<'a>(&self, plan: &'a Plan) -> Vec<(&'a TransferSite, TransferTotals)> {
        let mut merged = BTreeMap::new();
        for (position, (transfer, runs)) in plan.transfers.iter().zip(&self.transfers).enumerate() {
            let TransferSite { from, to, name, line, chunks, .. } = transfer;
            let (count, max_pieces) = (runs.count.div_ceil(*chunks), runs.max_pieces.max(1) * chunks);
            let entry = merged.entry((line, name, from, to)).or_insert((position, transfer, TransferTotals::default()));
            entry.2.merge(&TransferTotals { count, max_pieces, ..*runs });
        }
        let mut entries: Vec<_> = merged.into_values().filter(|(.., copies)| copies.count > 0).collect();
        entries.sort_by_key(|(position, ..)| *position);
        entries.into_iter().map(|(_, transfer, copies)| (transfer, copies)).collect()
    }

    /// One for each job of a timed run that has a place in the program.
    pub fn costs(&self, plan: &Plan) -> Vec<Cost> {
        let cost = |(&job, &seconds): (&Job, &f64)| {
            let (count, bytes) = match job {
                Job::Kernel(position) => (self.launches[position], 0),
                Job::Clone(position) => self.clones.get(&position).map_or((0, 0), |it| (it.count, it.bytes)),
                Job::Wait(position) => (self.syncs[position], 0),
                Job::Staging(position) => {
                    let TransferTotals { count, bytes, .. } = self.transfers[position];
                    (count.div_ceil(plan.transfers[position].chunks), bytes)
                }
                _ => (0, 0),
            };
            Some(Cost { job, origin: job.origin(plan)?, seconds, count, bytes })
        };
        self.timings.totals.iter().filter_map(cost).collect()
    }

    pub fn to_json(&self, plan: &Plan) -> Value {
        let transfers = self.copies(plan).into_iter().map(|(transfer, copies)| {
            json!({
                "line": transfer.line, "name": transfer.name,
                "from": transfer.from.to_string(), "to": transfer.to.to_string(),
                "count": copies.count, "bytes": copies.bytes, "chunks": copies.max_pieces, "pieces": copies.pieces,
                "pinned": !copies.has_unpinned, "prefetched": copies.overlapped_bytes.saturating_mul(2) >= copies.bytes.max(1),
            })
        });
        let syncs = plan.syncs.iter().zip(&self.syncs).filter(|(_, count)| **count > 0);
        let syncs = syncs.map(|(sync, count)| json!({"line": sync.line, "cause": sync.cause, "count": count}));
        let kernels = plan.launches.iter().zip(&self.launches).enumerate().map(|(position, (launch, count))| {
            let seconds = self.timings.total(Job::Kernel(position));
            json!({"lines": launch.lines, "device": launch.device.to_string(), "launches": count, "seconds": seconds})
        });
        let mut clones = BTreeMap::<usize, [u64; 2]>::new();
        for (&position, totals) in &self.clones {
            let [count, bytes] = clones.entry(plan.launches[position].line).or_default();
            (*count, *bytes) = (count.saturating_add(totals.count), bytes.saturating_add(totals.bytes));
        }
        let clones = clones.iter().map(|(line, [count, bytes])| json!({"line": line, "count": count, "bytes": bytes}));
        let mut peaks = Map::from_iter([("cpu".to_owned(), json!(0)), ("pinned".to_owned(), json!(0))]);
        for &(space, bytes) in &self.peaks {
            let name = if let Space::Device(device) = space { device.to_string() } else { "pinned".to_owned() };
            let earlier = peaks.get(&name).and_then(Value::as_u64).unwrap_or(0);
            peaks.insert(name, json!(earlier + bytes as u64));
        }
        let compiles = self.compile_counts;
        json!({
            "gpus": self.gpus,
            "transfers": Value::from_iter(transfers),
            "syncs": Value::from_iter(syncs),
            "kernels": Value::from_iter(kernels),
            "clones": Value::from_iter(clones),
            "peak_bytes": peaks,
            "cuda_kernels": {"compiled": compiles.compiled, "cached": compiles.cached},
        })
    }
}
