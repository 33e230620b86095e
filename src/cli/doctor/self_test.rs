//! Runs the checks in `self_test.tl` on a GPU, through the same compiler and executor as any program.

use std::io;

use tl_runtime::device::DeviceId;
use tl_runtime::{Environment, GpuPolicy, Machine, Pinning, Transfers};

use super::sheet::Sheet;
use crate::cli::flags::core_count;
use crate::elaborate::{Failure, Options, elaborate};
use crate::passes::{Settings, schedule};
use crate::source::Sources;

const DEFAULT: Transfers = Transfers { pinning: Pinning::Auto, overlaps: true, gpu_memory: None };
const UNPINNED: Transfers = Transfers { pinning: Pinning::None, ..DEFAULT };
const LOW_MEMORY: Transfers = Transfers { gpu_memory: Some(320 << 10), ..DEFAULT };

/// A label, the function in `self_test.tl`, and how it makes its copies.
const CHECKS: &[(&str, &str, Transfers)] = &[
    ("staged copies", "large_copies", DEFAULT),
    ("pinned copies", "pinned_copies", DEFAULT),
    ("pageable copies", "copies", UNPINNED),
    ("maps", "maps", DEFAULT),
    ("reductions", "reductions", DEFAULT),
    ("products", "products", DEFAULT),
    ("products of halves", "products_of_halves", DEFAULT),
    ("large products", "large_products", DEFAULT),
    ("attention", "attentions", DEFAULT),
    ("attention of halves", "attention_of_halves", DEFAULT),
    ("random numbers", "random_numbers", DEFAULT),
    ("scans", "scans", DEFAULT),
    ("sorts", "sorts", DEFAULT),
    ("scatters", "scatters", DEFAULT),
    ("copies within it", "copies_within", DEFAULT),
    ("prefetched batches", "prefetched_batches", DEFAULT),
    ("chunked uploads", "chunks", LOW_MEMORY),
    ("streamed weights", "streamed_weights", LOW_MEMORY),
];

/// What the check said, if it failed. The outer error is a bug: the check did not compile.
type Verdict = Result<Result<(), String>, Failure>;

/// `neighbour` is another GPU to copy to, if there is one.
pub fn run(
    sheet: &mut Sheet,
    sources: &mut Sources,
    gpu: DeviceId,
    neighbour: Option<DeviceId>,
) -> Result<(), Failure> {
    let mut tester = Tester { sources, machine: None };
    for &(label, function, transfers) in CHECKS {
        sheet.check(label, || tester.run(&format!("{function}({gpu})"), transfers))?;
    }
    if let Some(other) = neighbour {
        sheet
            .check(&format!("copies to {other}"), || tester.run(&format!("copies_between({gpu}, {other})"), DEFAULT))?;
    }
    sheet.check("a bad index", || {
        Ok(match tester.run(&format!("bad_index({gpu})"), DEFAULT)? {
            Ok(()) => Err("it was not reported".into()),
            Err(message) if message.starts_with("index 7 is out of range") => Ok(()),
            failure => failure,
        })
    })
}

struct Tester<'a> {
    sources: &'a mut Sources,
    /// Kept from check to check, since a GPU is slow to start.
    machine: Option<Machine>,
}

impl Tester<'_> {
    fn run(&mut self, call: &str, transfers: Transfers) -> Verdict {
        let fresh = || Machine::new(GpuPolicy::Require, core_count(), Box::new(io::sink()), Environment::default());
        let mut machine = self.machine.take().unwrap_or_else(fresh);
        let (default_device, environment) = (DeviceId::Cpu, machine.environment().clone());
        let options = Options { default_device, arguments: Vec::new(), environment, recovers: false };
        let file = self.sources.add("<self-test>", [include_str!("self_test.tl"), call].concat());
        let function = elaborate(self.sources, file, &options)?.function;
        let settings = Settings::new(default_device, transfers);
        let plan = schedule(function, &settings, &options.environment.interrupt)?.lower(self.sources)?.plan;

        machine.transfers = transfers;
        let outcome = machine.load(plan).and_then(|function| machine.call(&function, &[]));
        // Some failures last as long as the GPU's context does, so the next check starts anew.
        self.machine = outcome.is_ok().then_some(machine);
        Ok(outcome.map(drop).map_err(|failure| failure.error.message))
    }
}
