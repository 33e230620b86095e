//! Counts the iterations of a loop that were not followed, each as the mean of some that were.

use super::{Certainty, DryRun, Stats};
use crate::executor::Executor;
use crate::plan::{Action, Block, Step};
use crate::report::Report;

/// It leaves room for the steps that are still to be counted.
const MAX_COUNT: u64 = 1 << 62;

/// The statistics of a loop's steps, in order, after so many iterations.
pub struct Snapshot {
    iterations: u64,
    time: f64,
    steps: Vec<(Stats, Counts)>,
}

/// A step's numbers in the report.
type Counts = [u64; 4];

/// Calls `visit` with the position and the value of each of those that the step has.
fn for_each_count(report: &mut Report, step: &Step, mut visit: impl FnMut(usize, &mut u64)) {
    match step.action {
        Action::Launch(position) => {
            visit(0, &mut report.launches[position]);
            if let Some(clones) = report.clones.get_mut(&position) {
                visit(1, &mut clones.count);
                visit(2, &mut clones.bytes);
            }
        }
        Action::CopyAsync(position) | Action::CopyIntoAsync(position) => {
            let totals = &mut report.transfers[position];
            let counts = [&mut totals.count, &mut totals.bytes, &mut totals.pieces, &mut totals.overlapped_bytes];
            counts.into_iter().enumerate().for_each(|(position, count)| visit(position, count));
        }
        Action::Sync(position) => visit(0, &mut report.syncs[position]),
        _ => {}
    }
}

impl DryRun {
    pub(super) fn snapshot(&self, executor: &mut Executor, body: &Block, iterations: u64) -> Snapshot {
        let mut steps = Vec::new();
        body.walk(&mut |step| {
            let mut counts = Counts::default();
            for_each_count(&mut executor.report, step, |position, count| counts[position] = *count);
            steps.push((self.stats[step.origin.0], counts));
        });
        Snapshot { iterations, time: self.now(), steps }
    }

    /// Adds the `remaining` iterations after those that are `done`, each like the mean of those since `typical`.
    pub(super) fn extrapolate(
        &mut self,
        executor: &mut Executor,
        body: &Block,
        typical: &Snapshot,
        (done, remaining): (u64, u64),
        certainty: Certainty,
    ) {
        let sampled = done - typical.iterations;
        let factor = remaining as f64 / sampled as f64;
        self.skipped_seconds += factor * (self.now() - typical.time);
        let mut earlier = typical.steps.iter();
        body.walk(&mut |step| {
            let (before, counts_before) = earlier.next().expect("the snapshot is of this body");
            let stats = &mut self.stats[step.origin.0];
            let since = stats.sums.plus(-1.0, before.sums);
            if since.count > 0.0 {
                // What stays in the residency cache may repeat only over several iterations.
                let is_steady = typical.iterations > 0 && since.count % sampled as f64 == 0.0;
                stats.certainty =
                    stats.certainty.max(certainty).max(if is_steady { Certainty::Exact } else { Certainty::About });
                stats.sums = stats.sums.plus(factor, since);
                stats.clones = stats.clones.plus(factor, stats.clones.plus(-1.0, before.clones));
            }
            for_each_count(&mut executor.report, step, |position, count| {
                let more = u128::from(*count - counts_before[position]) * u128::from(remaining) / u128::from(sampled);
                *count = (u128::from(*count) + more).min(MAX_COUNT.max(*count).into()) as u64;
            });
        });
    }
}
