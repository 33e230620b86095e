//! A dry run: the executor's own logic, on devices that only model their cost.
//!
//! Launches, copies, waits, the pools and the residency cache run as they would, so a dry run makes the same decisions
//! and the same report. Only what it cannot know is its own: no tensor has elements, so a number that comes from one is
//! *unknown*. Such a number gets a placeholder, and `control` says what becomes of a branch or a loop that tests it.

mod control;
mod extrapolate;
mod jobs;
mod model;
mod peak;
pub mod rates;
mod stats;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use smallvec::SmallVec;

use self::jobs::GpuState;
pub use self::model::{Bar, Picture};
use self::model::{ModelDevice, Timeline};
pub use self::peak::{LiveTensor, Peak};
pub use self::stats::{Certainty, Stats, Sums};
use super::registers::Content;
use super::{Executor, RunError, with_stack_for};
use crate::device::{Device, DeviceId, Devices};
use crate::host::{Effect, HostOp, TextOp};
use crate::machine::{GpuPolicy, Machine, Pinning};
use crate::memory::Buffer;
use crate::plan::{Action, Origin, Plan, Register, Size, Step, Type};
use crate::report::{Report, Timing};
use crate::value::{HostError, HostValue, Kind};

/// Strings are mostly for printing, and building long ones would take as long as it does in a run.
const MAX_STRING_BYTES: usize = 4096;
const MAX_STRINGS: usize = 256;
/// No file has more, and the sum of a few million of them cannot overflow.
const MAX_PLACEHOLDER_BYTES: usize = 1 << 42;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Extent {
    #[default]
    Whole,
    /// Only the first iterations of each loop, which is quick, and enough for a picture.
    FirstIterations,
}

/// What a dry run assumes.
#[derive(Clone)]
pub struct Scenario {
    pub extent: Extent,
    /// The most bytes that tensors may take on each GPU that has a limit.
    pub budgets: Vec<(DeviceId, usize)>,
}

pub struct Prediction {
    /// What a run's report would hold, apart from its times.
    pub report: Report,
    /// By the origin of each step.
    pub stats: Vec<Stats>,
    pub seconds: f64,
    /// Empty unless only the first iterations were followed.
    pub picture: Picture,
    /// A run stops where it would exceed a budget. A dry run goes on, to find out how much is needed.
    pub peaks: BTreeMap<DeviceId, Peak>,
    /// The peaks up to the first guess that could have made one too high.
    pub sure_peaks: BTreeMap<DeviceId, Peak>,
}

impl Prediction {
    /// Whether a run that does not fail will have exactly this report.
    pub fn is_exact(&self) -> bool {
        self.stats.iter().all(|stats| stats.certainty == Certainty::Exact && !stats.has_unknown_size && !stats.is_open)
    }
}

impl Machine {
    /// Predicts a call of `plan` with this machine's settings. It opens no device and no file, and leaves the machine as
    /// it is. It fails only if it is interrupted.
    pub fn dry_run(&self, plan: &Plan, scenario: &Scenario) -> Result<Prediction, RunError> {
        self.dry_run_until(plan, scenario, None).map(|(prediction, _)| prediction)
    }

    /// The tensors that are alive at a peak that a dry run of the same scenario has found.
    pub fn live_at(&self, plan: &Plan, scenario: &Scenario, peak: Peak) -> Result<Vec<LiveTensor>, RunError> {
        self.dry_run_until(plan, scenario, Some(peak)).map(|(_, live)| live)
    }

    fn dry_run_until(
        &self,
        plan: &Plan,
        scenario: &Scenario,
        stop: Option<Peak>,
    ) -> Result<(Prediction, Vec<LiveTensor>), RunError> {
        let timeline = Rc::new(RefCell::new(Timeline::default()));
        timeline.borrow_mut().picture = (scenario.extent == Extent::FirstIterations).then(Picture::default);
        let mut model = self.model(plan, scenario, &timeline);
        let kernels = model.prepare_kernels(plan)?;
        let mut executor = Executor::new(&mut model, plan, &kernels, Timing::Off, Default::default());
        let mut dry_run = DryRun {
            extent: scenario.extent,
            facts: vec![Fact::default(); plan.registers],
            stats: vec![Stats::default(); plan.steps],
            timeline,
            stop,
            ..DryRun::default()
        };
        // Any other error is one that the run will meet too, and the prediction ends there.
        let _ = with_stack_for(plan, || dry_run.run(&mut executor));
        self.check_interrupt()?;
        let mut report = executor.report;
        report.peaks = executor.machine.pools.peaks().collect();
        let DryRun { stats, timeline, peaks, sure_peaks, skipped_seconds, live, .. } = dry_run;
        let timeline = timeline.take();
        let (seconds, picture) = (timeline.end() + skipped_seconds, timeline.picture.unwrap_or_default());
        Ok((Prediction { report, stats, seconds, picture, peaks, sure_peaks }, live))
    }

    fn model(&self, plan: &Plan, scenario: &Scenario, timeline: &Rc<RefCell<Timeline>>) -> Machine {
        let bus_rate = if self.transfers.pinning == Pinning::None { rates::PAGEABLE_COPY } else { rates::PINNED_COPY };
        let device = |id| {
            let device = ModelDevice { id, timeline: timeline.clone(), bus_rate, next_address: 0, allocated_bytes: 0 };
            (id, Box::new(device) as Box<dyn Device>)
        };
        let ids = [DeviceId::Cpu].into_iter().chain(plan.gpu_ids());
        let mut model = Machine::new(GpuPolicy::Off, 1, Box::new(io::sink()), self.environment().clone());
        model.devices = Devices::of_models(ids.map(device).collect(), self.environment().interrupt.clone());
        (model.transfers, model.pools.may_exceed_budget) = (self.transfers, true);
        scenario.budgets.iter().for_each(|&(gpu, budget)| model.pools.limit(gpu, budget, usize::MAX));
        model
    }
}

/// The state that a dry run has beside its executor's.
#[derive(Default)]
struct DryRun {
    extent: Extent,
    /// By register.
    facts: Vec<Fact>,
    stats: Vec<Stats>,
    timeline: Rc<RefCell<Timeline>>,
    gpus: BTreeMap<DeviceId, GpuState>,
    /// Whether the present step is sure to run.
    certainty: Certainty,
    /// Whether the present step is in a prefetch, which ends at its first error.
    is_speculative: bool,
    /// How many loops are under way.
    depth: u32,
    /// What the branches, loops and sizes so far have depended on.
    decisions: Dependence,
    steps: u64,
    /// The time of the iterations that were not followed.
    skipped_seconds: f64,
    /// Whether a guess may have left more in memory than a run would have.
    may_overestimate: bool,
    may_have_exited: bool,
    peaks: BTreeMap<DeviceId, Peak>,
    sure_peaks: BTreeMap<DeviceId, Peak>,
    /// The peak at which to list the `live` tensors, and stop.
    stop: Option<Peak>,
    live: Vec<LiveTensor>,
}

/// What is known about a register's content.
#[derive(Clone, Copy, Default)]
struct Fact {
    dependence: Dependence,
    /// The step that made its buffer.
    maker: Option<Origin>,
    /// The download that a CPU tensor was made from.
    download: Option<Origin>,
    /// Whether a slot of the residency cache was left with an entry.
    was_cached: bool,
}

/// The set of what a number depends on: data, and the iteration of each loop under way.
#[derive(Clone, Copy, Default, PartialEq)]
struct Dependence(u128);

impl Dependence {
    const DATA: Self = Self(1);
    const ALL_LOOPS: Self = Self(!1);

    /// Loops that are deeper than there are bits share the last, which only makes them look less uniform.
    fn of_loop(depth: u32) -> Self {
        Self(1 << depth.clamp(1, u128::BITS - 1))
    }

    fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    fn includes(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    fn is_unknown(self) -> bool {
        self.includes(Self::DATA)
    }
}

impl DryRun {
    fn run(&mut self, executor: &mut Executor) -> Result<(), RunError> {
        let plan = executor.plan;
        for (&register, ty) in plan.body.parameters.iter().zip(&plan.parameters) {
            self.make_up(executor, register, ty, None);
        }
        self.steps(executor, &plan.body.steps)?;
        executor.finish()
    }

    fn steps(&mut self, executor: &mut Executor, steps: &[Step]) -> Result<(), RunError> {
        steps.iter().try_for_each(|step| self.step(executor, step))
    }

    fn step(&mut self, executor: &mut Executor, step: &Step) -> Result<(), RunError> {
        executor.machine.check_interrupt()?;
        self.steps += 1;
        self.timeline.borrow_mut().origin = step.origin.0;
        match &step.action {
            Action::If(then, otherwise) => self.branch(executor, [then, otherwise], step),
            Action::For(body) | Action::While(body) | Action::Timed(body) => self.repeat(executor, body, step),
            Action::Fetch { upload, reuse_distance } => self.fetch(executor, upload, *reuse_distance, step),
            Action::Prefetch(upload) => {
                self.prefetch(executor, upload, step);
                Ok(())
            }
            Action::Host { op, results, .. } => {
                self.watching_peaks(executor, step, |this, executor| this.host(executor, op, results, step))
            }
            Action::Evaluate(size) => {
                self.facts[step.results[0].0].dependence = self.dependence_of(size);
                let value = executor.registers.evaluate(size).unwrap_or(0);
                executor.registers.set(step.results[0], Content::Host(HostValue::Int(value)));
                Ok(())
            }
            Action::Launch(_)
            | Action::CopyAsync(_)
            | Action::CopyIntoAsync(_)
            | Action::Sync(_)
            | Action::Pin
            | Action::Allocate(..)
            | Action::Part { .. } => self.watching_peaks(executor, step, |this, executor| this.job(executor, step)),
            Action::Alias => {
                self.facts[step.results[0].0] = self.facts[step.operands[0].0];
                executor.step(step)
            }
            Action::CacheSlot(_) | Action::Record(..) | Action::Wait(..) | Action::Free => {
                step.results.iter().for_each(|result| self.facts[result.0] = Fact::default());
                executor.step(step)
            }
        }
    }

    /// Runs a host operation if its operands are known and it touches nothing outside. Otherwise makes up its results.
    fn host(&mut self, executor: &mut Executor, op: &HostOp, results: &[Type], step: &Step) -> Result<(), RunError> {
        let dependence = self.dependence_of_all(&step.operands);
        let is_followed = |&operand: &Register| match executor.registers.get(operand) {
            Content::Host(HostValue::Str(text)) => {
                text.len() <= MAX_STRING_BYTES
                    || matches!(op, HostOp::Text(TextOp::Len) | HostOp::Encode(_) | HostOp::Utf8)
            }
            Content::Host(HostValue::Strings(items)) => items.len() <= MAX_STRINGS,
            content => matches!(content, Content::Host(_)),
        };
        if *op == HostOp::Exit {
            self.exit()?;
        }
        let uses_rng = matches!(op, HostOp::Seed | HostOp::AdvanceRng | HostOp::PeekRng(_) | HostOp::RestoreRng);
        let is_harmless = op.effect() <= Effect::MayFail || uses_rng || matches!(op, HostOp::Require(_));
        if is_harmless && !dependence.is_unknown() && step.operands.iter().all(is_followed) {
            match executor.step(step) {
                Ok(()) => {
                    let fact = Fact { dependence, maker: Some(step.origin), ..Fact::default() };
                    step.results.iter().for_each(|result| self.facts[result.0] = fact);
                    // The length of what it gives may differ from one iteration to the next.
                    if step.results.len() > 1 {
                        self.decisions = self.decisions.union(dependence);
                    }
                    return Ok(());
                }
                Err(error) if self.stops_at_errors() => return Err(error),
                Err(_) => {}
            }
        }
        for (&register, ty) in step.results.iter().zip(results) {
            self.make_up(executor, register, ty, Some(step.origin));
        }
        executor.registers.empty(&step.moved);
        Ok(())
    }

    /// Ends the prediction, or if the run may not get here, makes all that follows uncertain.
    fn exit(&mut self) -> Result<(), RunError> {
        if self.certainty == Certainty::Exact && !self.may_have_exited {
            return Err(HostError::exited(0).into());
        }
        (self.may_have_exited, self.may_overestimate) = (true, true);
        Ok(())
    }

    /// On a path that the run may not take, an error says nothing about the run, and the dry run goes on.
    fn stops_at_errors(&self) -> bool {
        self.is_speculative || self.certainty == Certainty::Exact && !self.may_overestimate
    }

    /// Gives `register` an unknown number or string, or a read-only tensor without elements.
    fn make_up(&mut self, executor: &mut Executor, register: Register, ty: &Type, maker: Option<Origin>) {
        let content = match ty {
            Type::Plain(Kind::Bool) => Content::Host(HostValue::Bool(false)),
            Type::Plain(Kind::Int) => Content::Host(HostValue::Int(0)),
            Type::Plain(Kind::Float) => Content::Host(HostValue::Float(0.0)),
            Type::Plain(Kind::Str) => Content::Host(HostValue::Str("".into())),
            Type::Plain(Kind::Strings) => Content::Host(HostValue::Strings(Default::default())),
            Type::Tensor(ty, device) => {
                let sizes = ty.shape.iter().map(|size| executor.registers.count(size).unwrap_or(0));
                let bytes = sizes.fold(ty.dtype.bytes(), usize::saturating_mul);
                let dependence = self.note_sizes(&ty.shape);
                if let Some(maker) = maker {
                    self.stats[maker.0].has_unknown_size |= dependence.is_unknown();
                }
                Content::Buffer(executor.machine.pools.placeholder(*device, bytes.min(MAX_PLACEHOLDER_BYTES)))
            }
        };
        executor.registers.set(register, content);
        self.facts[register.0] = Fact { dependence: Dependence::DATA, maker, ..Fact::default() };
    }

    fn dependence_of_all(&self, registers: &[Register]) -> Dependence {
        registers.iter().fold(Dependence::default(), |all, register| all.union(self.facts[register.0].dependence))
    }

    fn dependence_of(&self, size: &Size) -> Dependence {
        size.0.iter().fold(Dependence::default(), |all, (_, factors)| all.union(self.dependence_of_all(factors)))
    }

    /// Notes that memory is allocated by these sizes, and gives what they depend on.
    fn note_sizes<'a>(&mut self, sizes: impl IntoIterator<Item = &'a Size>) -> Dependence {
        let dependence = sizes.into_iter().fold(Dependence::default(), |all, size| all.union(self.dependence_of(size)));
        self.decisions = self.decisions.union(dependence);
        dependence
    }

    /// The facts about `registers`, for those that they are passed on to.
    fn facts_of(&self, registers: &[Register]) -> SmallVec<[Fact; 4]> {
        registers.iter().map(|register| self.facts[register.0]).collect()
    }

    fn set_facts(&mut self, registers: &[Register], facts: &[Fact]) {
        registers.iter().zip(facts).for_each(|(register, fact)| self.facts[register.0] = *fact);
    }

    /// The statistics of a step that is running.
    fn stats_of(&mut self, step: &Step) -> &mut Stats {
        let stats = &mut self.stats[step.origin.0];
        let floor = if self.may_have_exited { Certainty::AtMost } else { Certainty::Exact };
        stats.certainty = stats.certainty.max(self.certainty).max(floor);
        stats
    }
}

fn buffer_in<'a>(executor: &'a Executor, register: Register) -> Option<&'a Rc<Buffer>> {
    if let Content::Buffer(buffer) = executor.registers.get(register) { Some(buffer) } else { None }
}
