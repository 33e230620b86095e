//! What is alive at a peak of memory, and the error for a GPU that cannot hold that.

use std::rc::Rc;

use indexmap::IndexMap;
use tl_runtime::device::DeviceId;
use tl_runtime::dry_run::{Extent, LiveTensor, Peak, Prediction, Scenario};
use tl_runtime::{Machine, readable_bytes};

use super::readable::{pattern, shortened};
use super::sites::Sites;
use super::{NAME_WIDTH, interrupted};
use crate::ir::{Function, Op, Schedule};
use crate::passes::Lowered;
use crate::source::{Diagnostic, Sources};

const MAX_GROUPS: usize = 6;

/// A plan on a machine, under some assumptions.
pub struct Model<'a> {
    pub function: &'a Function,
    pub lowered: &'a Lowered,
    pub machine: &'a Machine,
    pub scenario: Scenario,
}

impl<'a> Model<'a> {
    /// Each GPU has the machine's budget, if there is one.
    pub fn new(function: &'a Function, lowered: &'a Lowered, machine: &'a Machine, extent: Extent) -> Self {
        Self { function, lowered, machine, scenario: Scenario { extent, budgets: Vec::new() } }
            .limited(|_| machine.transfers.gpu_memory)
    }

    /// With these budgets instead.
    pub fn limited(mut self, mut budget: impl FnMut(DeviceId) -> Option<usize>) -> Self {
        let gpus = self.lowered.plan.gpu_ids();
        self.scenario.budgets = gpus.filter_map(|gpu| Some((gpu, budget(gpu)?))).collect();
        self
    }

    pub(super) fn predict(&self) -> Result<Prediction, Diagnostic> {
        self.machine.dry_run(&self.lowered.plan, &self.scenario).map_err(interrupted)
    }

    fn live_at(&self, peak: Peak) -> Result<Vec<LiveTensor>, Diagnostic> {
        self.machine.live_at(&self.lowered.plan, &self.scenario, peak).map_err(interrupted)
    }

    fn name_of(&self, tensor: &LiveTensor) -> Option<Rc<str>> {
        tensor.registers.iter().find_map(|register| self.function.values[self.lowered.values[register.0]].name.clone())
    }

    /// Fails if the run is sure to need more than a GPU's budget.
    pub fn check_fit(&self) -> Result<(), Diagnostic> {
        if self.scenario.budgets.is_empty() { Ok(()) } else { self.check_fit_of(&self.predict()?) }
    }

    /// Whether the tensors whose sizes are known fit, even in the parts of the program that may not run.
    pub fn seems_to_fit(&self) -> Result<bool, Diagnostic> {
        let peaks = self.predict()?.peaks;
        Ok(self.scenario.budgets.iter().all(|(gpu, budget)| peaks.get(gpu).is_none_or(|peak| peak.bytes <= *budget)))
    }

    pub(super) fn check_fit_of(&self, prediction: &Prediction) -> Result<(), Diagnostic> {
        for &(gpu, budget) in &self.scenario.budgets {
            if let Some(&peak) = prediction.sure_peaks.get(&gpu).filter(|peak| peak.bytes > budget) {
                return Err(self.does_not_fit(peak, budget, &Sites::new(self.function, &prediction.stats))?);
            }
        }
        Ok(())
    }

    fn does_not_fit(&self, peak: Peak, budget: usize, sites: &Sites) -> Result<Diagnostic, Diagnostic> {
        let (live, step) = (self.live_at(peak)?, sites[peak.origin.0].instruction);
        let is_placed = |tensor: &LiveTensor| {
            tensor.maker.is_none_or(|maker| sites[maker.0].instruction.op == Op::Schedule(Schedule::CopyAsync))
        };
        let is_in_use = |tensor: &LiveTensor| {
            let mut values = tensor.registers.iter().map(|register| self.lowered.values[register.0]);
            values.any(|value| step.operands.contains(&value) || step.results.contains(&value))
        };
        let fit = |is_chosen: &dyn Fn(&LiveTensor) -> bool| {
            live.iter().filter(|it| is_chosen(it)).map(|it| it.bytes).sum::<usize>() <= budget
        };
        let (device, needed, available) = (peak.device, readable_bytes(peak.bytes), readable_bytes(budget));
        let mut error = Diagnostic::error(format!(
            "the tensors on {device} need {needed} at once, but it has {available} of memory for them"
        ));
        let placed_fit = fit(&is_placed);
        let largest =
            live.iter().rev().filter(|tensor| placed_fit || is_placed(tensor)).max_by_key(|tensor| tensor.bytes);
        let made_at =
            largest.and_then(|tensor| tensor.maker).map_or(step.span, |maker| sites[maker.0].instruction.span);
        if let Some(largest) = largest {
            let name = self.name_of(largest).map_or("this".to_owned(), |name| format!("`{name}`"));
            error = error.at(made_at, format!("{name} is the largest, at {}", readable_bytes(largest.bytes)));
        }
        if made_at.place() != step.span.place() {
            error = error.also(step.span, "the most is needed here");
        }
        Ok(error.help(if placed_fit && !fit(&is_in_use) {
            "this one operation needs more than there is: work on a smaller batch or slice at a time"
        } else {
            "make the large ones `@cpu`, and they are streamed in as they are needed; or use smaller batches"
        }))
    }

    /// A sentence that lists what is alive at a peak, the largest first.
    pub(super) fn describe(&self, peak: Peak, sites: &Sites, sources: &Sources) -> Result<String, Diagnostic> {
        let line = |at: usize| {
            let charge = &sites[at].charge;
            format!("line {}{}", sources.line(charge.place), if charge.is_backward { " (backward)" } else { "" })
        };
        let mut groups = IndexMap::<String, (String, usize, usize)>::new();
        for tensor in self.live_at(peak)? {
            let (key, name) = match (self.name_of(&tensor), tensor.maker) {
                (Some(name), _) => {
                    [pattern(&name), name.to_string()].map(|it| format!("`{}`", shortened(&it, NAME_WIDTH))).into()
                }
                (None, Some(maker)) => [(); 2].map(|()| format!("from {}", line(maker.0))).into(),
                (None, None) => [(); 2].map(|()| "an argument".to_owned()).into(),
            };
            let (shown, count, bytes) = groups.entry(key).or_insert((name, 0, 0));
            (*count, *bytes) = (*count + 1, *bytes + tensor.bytes);
            if *count > 1 {
                *shown = pattern(shown);
            }
        }
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|&(.., bytes)| std::cmp::Reverse(bytes));
        if groups.len() > MAX_GROUPS {
            let rest = groups.drain(MAX_GROUPS - 1..).fold((0, 0), |(count, bytes), it| (count + it.1, bytes + it.2));
            groups.push(("the rest".to_owned(), rest.0, rest.1));
        }
        let group = |(name, count, bytes): &(String, usize, usize)| match count {
            1 => format!("{} {name}", readable_bytes(*bytes)),
            _ => format!("{} {name} ({} tensors)", readable_bytes(*bytes), super::readable::count(*count as u64)),
        };
        let list = Vec::from_iter(groups.iter().map(group)).join("; ");
        Ok(format!("Alive at the peak of {}, on {}: {list}.", peak.device, line(peak.origin.0)))
    }
}
