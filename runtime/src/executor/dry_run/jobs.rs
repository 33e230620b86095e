//! The steps that the executor runs itself, and what a dry run notes about each.

use std::mem::{replace, take};

use super::model::Spent;
use super::{Certainty, Dependence, DryRun, Fact, Sums, buffer_in};
use crate::device::DeviceId;
use crate::executor::registers::Content;
use crate::executor::{Executor, RunError};
use crate::machine::Pinning;
use crate::memory::Space;
use crate::plan::{Action, Block, Origin, Step};

#[derive(Default)]
pub struct GpuState {
    /// The downloads that the host has not waited for.
    arriving: Vec<Origin>,
    /// The downloads that no kernel runs beside yet.
    exposed: Vec<Origin>,
    /// The host's last wait, unless a kernel has come since.
    idle_after: Option<Origin>,
}

impl DryRun {
    /// Runs a step that may allocate or wait.
    pub(super) fn job(&mut self, executor: &mut Executor, step: &Step) -> Result<(), RunError> {
        let plan = executor.plan;
        let source = step.operands.first().map_or(Fact::default(), |operand| self.facts[operand.0]);
        let (sizes, device) = match &step.action {
            Action::Launch(position) => {
                let site = &plan.launches[*position];
                (self.note_sizes(site.inputs.iter().chain(site.outputs.iter().map(|(count, _)| count))), site.device)
            }
            Action::Allocate(device, bytes) => (self.note_sizes([bytes]), *device),
            Action::Part { bytes, .. } => (self.note_sizes([bytes]), DeviceId::Cpu),
            Action::CopyAsync(position) | Action::CopyIntoAsync(position) => {
                (self.note_sizes([&plan.transfers[*position].bytes]), plan.transfers[*position].to)
            }
            _ => (Dependence::default(), DeviceId::Cpu),
        };
        self.timeline.borrow_mut().spent = Spent::default();
        let outcome = match step.action {
            Action::Launch(position) => self.launch(executor, position, step),
            Action::CopyAsync(position) | Action::CopyIntoAsync(position) => self.copy(executor, position, step),
            Action::Sync(_) => self.sync(executor, step),
            _ => executor.step(step).map(|()| source.download),
        };
        let download = match outcome {
            Ok(download) => download,
            Err(error) if self.is_speculative => return Err(error),
            // A placeholder has made a size negative, or a slice too long. The step's tensors are left out.
            Err(_) => {
                executor.registers.empty(&step.moved);
                for &result in &step.results {
                    executor.registers.set(result, Content::Buffer(executor.machine.pools.placeholder(device, 0)));
                }
                None
            }
        };
        let fact = Fact { dependence: Dependence::DATA, maker: Some(step.origin), download, was_cached: false };
        step.results.iter().for_each(|result| self.facts[result.0] = fact);
        if sizes.is_unknown() {
            self.stats_of(step).has_unknown_size = true;
            self.may_overestimate |= step.results.iter().flat_map(|&it| buffer_in(executor, it)).any(|it| it.bytes > 0);
        }
        Ok(())
    }

    /// This and the next two give the download that the step's results come from.
    fn launch(&mut self, executor: &mut Executor, position: usize, step: &Step) -> Result<Option<Origin>, RunError> {
        let clones = |executor: &Executor| executor.report.clones.get(&position).copied().unwrap_or_default();
        let (device, before) = (executor.plan.launches[position].device, clones(executor));
        let download = step.operands.iter().find_map(|operand| self.facts[operand.0].download);
        self.stats_of(step).sums.count += 1.0;
        executor.step(step)?;
        let (spent, after) = (self.timeline.borrow().spent, clones(executor));
        let stats = self.stats_of(step);
        let (count, bytes) = ((after.count - before.count) as f64, (after.bytes - before.bytes) as f64);
        stats.clones = stats.clones.plus(1.0, Sums { count, bytes, seconds: spent.in_local_copies, overlapped: 0.0 });
        stats.clone_reason = after.reason;
        if device == DeviceId::Cpu {
            stats.sums.seconds += spent.in_kernels;
            stats.from_download = download.or(stats.from_download);
            return Ok(download);
        }
        stats.sums.seconds += spent.in_kernels.max(super::rates::LAUNCH);
        let gpu = self.gpus.entry(device).or_default();
        if let Some(wait) = gpu.idle_after.take() {
            self.stats[wait.0].sums.seconds += spent.idle;
        }
        gpu.exposed.drain(..).for_each(|download| self.stats[download.0].sums.overlapped += 1.0);
        Ok(None)
    }

    fn copy(&mut self, executor: &mut Executor, position: usize, step: &Step) -> Result<Option<Origin>, RunError> {
        let (site, source) = (&executor.plan.transfers[position], executor.registers.buffer(step.operands[0]));
        let (bytes, is_download) = (source.bytes, site.to == DeviceId::Cpu);
        let is_direct = source.space == Space::Pinned || site.from != DeviceId::Cpu && !is_download;
        let (gpu, transfers) = (if is_download { site.from } else { site.to }, executor.machine.transfers);
        let can_overlap = transfers.overlaps && transfers.pinning != Pinning::None;
        let has_kernels_beside = executor.machine.devices.has_kernels_beside(gpu, is_download);
        let before = executor.report.transfers[position].overlapped_bytes;
        self.stats_of(step).sums.count += 1.0;
        executor.step(step)?;

        let is_overlapped = match site.from {
            DeviceId::Cpu if bytes > 0 => executor.report.transfers[position].overlapped_bytes > before,
            _ => can_overlap && has_kernels_beside,
        };
        let (spent, from_download) = (self.timeline.borrow().spent, self.facts[step.operands[0].0].download);
        let (stats, gpu) = (&mut self.stats[step.origin.0], self.gpus.entry(gpu).or_default());
        let (seconds, overlapped) = (spent.on_the_bus.max(spent.in_local_copies), f64::from(is_overlapped));
        stats.sums = stats.sums.plus(1.0, Sums { count: 0.0, bytes: bytes as f64, seconds, overlapped });
        (stats.max_bytes, stats.is_direct) = (stats.max_bytes.max(bytes), is_direct);
        stats.from_download = from_download.or(stats.from_download);
        if !is_download {
            stats.wait = gpu.idle_after.filter(|_| !is_overlapped).or(stats.wait);
            return Ok(None);
        }
        gpu.exposed.extend((can_overlap && !is_overlapped).then_some(step.origin));
        gpu.arriving.push(step.origin);
        Ok(Some(step.origin))
    }

    fn sync(&mut self, executor: &mut Executor, step: &Step) -> Result<Option<Origin>, RunError> {
        self.stats_of(step).sums.count += 1.0;
        for &event in &step.operands {
            let gpu = self.gpus.entry(executor.registers.event(event).stream.0).or_default();
            gpu.exposed.clear();
            gpu.idle_after = Some(step.origin);
            take(&mut gpu.arriving).into_iter().for_each(|download| self.stats[download.0].wait = Some(step.origin));
        }
        executor.step(step).map(|()| None)
    }

    pub(super) fn fetch(
        &mut self,
        executor: &mut Executor,
        upload: &Block,
        reuse_distance: Option<u64>,
        step: &Step,
    ) -> Result<(), RunError> {
        let slot = step.operands[0];
        let keys = self.dependence_of_all(&step.operands[1..]);
        self.decisions = self.decisions.union(keys);
        // Unknown keys have equal placeholders, so the entry is taken to be the right one.
        if keys.is_unknown() {
            upload.walk(&mut |step| {
                self.stats[step.origin.0].certainty = self.stats[step.origin.0].certainty.max(Certainty::About)
            });
        }
        if self.facts[slot.0].was_cached && executor.registers.cache_slot(slot).buffers().is_empty() {
            upload.steps.iter().for_each(|step| self.stats[step.origin.0].is_streamed = true);
            // What is evicted may differ from one iteration to the next.
            self.decisions = self.decisions.union(Dependence::ALL_LOOPS);
        }
        executor.fetch(upload, reuse_distance, step, |executor, steps| self.steps(executor, steps))?;
        executor.registers.empty(&step.moved);
        let fact = Fact { dependence: Dependence::DATA, maker: Some(step.origin), ..Fact::default() };
        self.facts[step.results[0].0] = fact;
        self.facts[slot.0] = Fact { was_cached: reuse_distance.is_some(), ..fact };
        Ok(())
    }

    /// A prefetch that does not fit is dropped, so it must not exceed the budget here either.
    pub(super) fn prefetch(&mut self, executor: &mut Executor, upload: &Block, step: &Step) {
        let outer =
            (replace(&mut self.is_speculative, true), replace(&mut executor.machine.pools.may_exceed_budget, false));
        executor.prefetch(upload, step, |executor, steps| self.steps(executor, steps));
        executor.registers.empty(&step.moved);
        self.facts[step.operands[0].0].maker = Some(step.origin);
        (self.is_speculative, executor.machine.pools.may_exceed_budget) = outer;
    }
}
