//! What a run did, as `--report` writes it.

use serde_json::{Map, Value, json};

use crate::device::DeviceId;
use crate::plan::Plan;

/// The counts of one run. Each list has an entry for each place in the plan's list of the same name.
pub struct Report {
    pub(crate) gpus: Vec<String>,
    pub(crate) launches: Vec<Launches>,
    pub(crate) transfers: Vec<Copies>,
    pub(crate) syncs: Vec<u64>,
    /// Page-locked memory is under `None`.
    pub(crate) peaks: Vec<(Option<DeviceId>, usize)>,
}

#[derive(Clone, Default)]
pub(crate) struct Launches {
    pub count: u64,
    pub seconds: f64,
}

#[derive(Clone, Default)]
pub(crate) struct Copies {
    pub count: u64,
    pub bytes: u64,
}

impl Report {
    pub(crate) fn new(plan: &Plan) -> Self {
        Self {
            gpus: Vec::new(),
            launches: vec![Launches::default(); plan.launches.len()],
            transfers: vec![Copies::default(); plan.transfers.len()],
            syncs: vec![0; plan.syncs.len()],
            peaks: Vec::new(),
        }
    }

    pub fn to_json(&self, plan: &Plan) -> String {
        let transfers = plan.transfers.iter().zip(&self.transfers).filter(|(_, copies)| copies.count > 0);
        let transfers = transfers.map(|(transfer, copies)| {
            // Every copy in a plan is staged whole, just before the work that needs it.
            json!({
                "line": transfer.line, "name": transfer.name,
                "from": transfer.from.to_string(), "to": transfer.to.to_string(),
                "count": copies.count, "bytes": copies.bytes, "chunks": 1, "pinned": true, "prefetched": false,
            })
        });
        let syncs = plan.syncs.iter().zip(&self.syncs).filter(|(_, count)| **count > 0);
        let syncs = syncs.map(|(sync, count)| json!({"line": sync.line, "cause": sync.cause, "count": count}));
        let kernels = plan.launches.iter().zip(&self.launches).map(|(launch, Launches { count, seconds })| {
            json!({"lines": launch.lines, "device": launch.device.to_string(), "launches": count, "seconds": seconds})
        });
        let mut peaks = Map::from_iter([("cpu".to_owned(), json!(0)), ("pinned".to_owned(), json!(0))]);
        for (device, bytes) in &self.peaks {
            peaks.insert(device.map_or("pinned".to_owned(), |device| device.to_string()), json!(bytes));
        }
        let compiles = crate::cuda::compile_counts();
        let report = json!({
            "gpus": self.gpus,
            "transfers": Value::from_iter(transfers),
            "syncs": Value::from_iter(syncs),
            "kernels": Value::from_iter(kernels),
            "peak_bytes": peaks,
            "cuda_kernels": {"compiled": compiles.compiled, "cached": compiles.cached},
        });
        format!("{report:#}\n")
    }
}
