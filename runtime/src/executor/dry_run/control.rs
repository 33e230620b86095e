//! Branches and loops, whose conditions and counts may be unknown.
//!
//! Both sides of an unknown branch run. A loop that only the run can count is given [`rates::ITERATIONS`]. A long loop
//! is followed for a while, and its other iterations are taken to be like those. That is exact if it is *uniform*: if no
//! branch, loop or size in it depends on its iteration.

use std::mem::replace;
use std::rc::Rc;

use smallvec::SmallVec;

use super::extrapolate::Snapshot;
use super::{Certainty, Dependence, DryRun, Extent, Fact, buffer_in, rates};
use crate::executor::profiler::HOST;
use crate::executor::registers::{Content, Contents};
use crate::executor::{Executor, RunError};
use crate::memory::{Purpose, Space};
use crate::plan::{Action, Block, Register, Step};
use crate::value::HostValue;

/// A loop that is uniform, or whose count is a guess anyway, is cut short after this many steps.
const STEPS_PER_LOOP: u64 = 20_000;
/// After this many steps in all, every loop is cut short.
const MAX_STEPS: u64 = 4_000_000;
const MAX_STEPS_OF_FIRST_ITERATIONS: u64 = 200_000;
/// Enough for a loop to reach its steady state: the first makes the uploads that the others find there.
const MIN_ITERATIONS: u64 = 3;

type Facts = SmallVec<[Fact; 4]>;

/// A loop under way.
struct Progress {
    /// `None` while it is tested on each iteration, as a `while` is.
    count: Option<u64>,
    done: u64,
    first_step: u64,
    is_open: bool,
    /// The statistics before the iterations that stand for those not followed.
    typical: Option<Snapshot>,
}

/// How to make again a content that one side of a branch is about to release.
enum Backup {
    Held(Content),
    /// Holding a buffer that nothing else does would keep that side from writing in place.
    Sole(Purpose, usize),
}

impl DryRun {
    pub(super) fn branch(&mut self, executor: &mut Executor, sides: [&Block; 2], step: &Step) -> Result<(), RunError> {
        let condition = self.facts[step.operands[0].0].dependence;
        self.decisions = self.decisions.union(condition);
        let (mut results, mut facts) = match condition.is_unknown() {
            false => self.enter(executor, sides[usize::from(!executor.registers.is_true(step.operands[0]))])?,
            true => self.enter_both(executor, sides, step)?,
        };
        facts.iter_mut().for_each(|fact| fact.dependence = fact.dependence.union(condition.without(Dependence::DATA)));
        executor.registers.set_all(&step.results, &mut results);
        self.set_facts(&step.results, &facts);
        Ok(())
    }

    /// Runs a block, and gives what it yields.
    fn enter(&mut self, executor: &mut Executor, block: &Block) -> Result<(Contents, Facts), RunError> {
        self.steps(executor, &block.steps)?;
        let mut yielded = Contents::new();
        executor.registers.pass_on(&block.yielded, &block.moved, &mut yielded);
        Ok((yielded, self.facts_of(&block.yielded)))
    }

    /// The side with more steps goes last, and its results are the ones that are kept.
    fn enter_both(
        &mut self,
        executor: &mut Executor,
        mut sides: [&Block; 2],
        step: &Step,
    ) -> Result<(Contents, Facts), RunError> {
        sides.sort_by_key(|side| side.steps.len());
        let outer = self.certainty;
        self.certainty = outer.max(Certainty::AtMost);
        self.stats[step.origin.0].certainty = self.certainty;
        let backups = back_up(executor, sides[0]);
        let (mut others, other_facts) = self.enter(executor, sides[0])?;
        for content in &mut others {
            if !matches!(content, Content::Host(_)) {
                (*content, self.may_overestimate) = (Content::Empty, true);
            }
        }
        for (register, backup) in backups {
            let content = match backup {
                Backup::Held(content) => content,
                Backup::Sole(purpose, bytes) => Content::Buffer(executor.allocate(purpose, bytes)?),
            };
            executor.registers.set(register, content);
        }
        let (results, mut facts) = self.enter(executor, sides[1])?;
        for ((fact, other_fact), pair) in facts.iter_mut().zip(other_facts).zip(results.iter().zip(&others)) {
            let are_equal = matches!(pair, (Content::Host(a), Content::Host(b)) if a == b);
            let doubt = if are_equal { Dependence::default() } else { Dependence::DATA };
            fact.dependence = fact.dependence.union(other_fact.dependence).union(doubt);
            fact.download = fact.download.or(other_fact.download);
        }
        self.certainty = outer;
        Ok((results, facts))
    }

    /// Runs a `for`, a `while` or a `timeit`.
    pub(super) fn repeat(&mut self, executor: &mut Executor, body: &Block, step: &Step) -> Result<(), RunError> {
        let (first, (outer, start)) = (self.facts[step.operands[0].0].dependence, (self.certainty, self.now()));
        let number = executor.registers.int(step.operands[0]).max(0).cast_unsigned();
        let count = match step.action {
            _ if first.is_unknown() => None,
            Action::While(_) => (number == 0).then_some(0),
            Action::Timed(_) => Some(number + 1),
            _ => Some(number),
        };
        let mut progress =
            Progress { count, done: 0, first_step: self.steps, is_open: first.is_unknown(), typical: None };
        let (mut carried, mut facts) = (Contents::new(), self.facts_of(&step.operands[1..]));
        executor.registers.pass_on(&step.operands[1..], &step.moved, &mut carried);

        // The run may make no iteration at all.
        self.may_overestimate |= first.is_unknown();
        self.depth += 1;
        let own = Dependence::of_loop(self.depth);
        let outer_decisions = replace(&mut self.decisions, first);
        let is_sure = self.iterate(executor, body, step, &mut progress, (&mut carried, &mut facts))?;
        self.decisions = self.decisions.without(own).union(outer_decisions);
        self.depth -= 1;

        self.certainty = outer;
        let seconds = self.now() - start;
        let stats = self.stats_of(step);
        (stats.is_open, stats.sums.seconds) = (stats.is_open || progress.is_open, stats.sums.seconds + seconds);
        for fact in &mut facts {
            let varies = fact.dependence.includes(own);
            let doubt = if varies && !is_sure { Dependence::DATA } else { Dependence::default() };
            fact.dependence = fact.dependence.without(own).union(first).union(doubt);
        }
        if let Action::Timed(_) = step.action {
            (carried, facts) = ([Content::Host(HostValue::Float(0.0))].into_iter().collect(), Facts::new());
            facts.push(Fact { dependence: Dependence::DATA, ..Fact::default() });
        }
        executor.registers.set_all(&step.results, &mut carried);
        self.set_facts(&step.results, &facts);
        Ok(())
    }

    /// Says whether it followed exactly the iterations that the run will make.
    fn iterate(
        &mut self,
        executor: &mut Executor,
        body: &Block,
        step: &Step,
        progress: &mut Progress,
        (carried, facts): (&mut Contents, &mut Facts),
    ) -> Result<bool, RunError> {
        let (own, outer) = (Dependence::of_loop(self.depth), self.certainty);
        while progress.limit() != Some(progress.done) {
            if self.has_seen_enough(progress) {
                if self.extent == Extent::FirstIterations {
                    self.cut(step, progress);
                    return Ok(false);
                }
                if let Some(typical) = progress.typical.take() {
                    self.skip_the_rest(executor, body, step, progress, &typical);
                    return Ok(false);
                }
            }
            // The snapshot takes as long as an iteration, so a short loop goes without.
            let is_long = || {
                progress
                    .count
                    .is_none_or(|count| count.saturating_mul(self.steps - progress.first_step) > STEPS_PER_LOOP)
            };
            if progress.typical.is_none() && (progress.done > 0 && is_long() || self.is_exhausted()) {
                progress.typical = Some(self.snapshot(executor, body, progress.done));
            }
            self.stats_of(step).sums.count += 1.0;
            let continues = self.iteration(executor, body, step, progress.done, (carried, facts))?;
            progress.done += 1;
            self.decisions = self.decisions.union(continues.1.without(Dependence::DATA));
            match continues {
                (_, dependence) if dependence.is_unknown() => {
                    progress.is_open |= progress.count.is_none();
                    self.certainty = self.certainty.max(Certainty::AtMost);
                }
                (false, _) => break,
                // A condition that no iteration changes holds for ever.
                (true, dependence) => progress.is_open |= progress.count.is_none() && !dependence.includes(own),
            }
            if progress.is_open {
                self.certainty = Certainty::Open;
            }
        }
        self.may_overestimate |= self.certainty > outer && self.decisions.includes(own);
        Ok(self.certainty == outer && !progress.is_open)
    }

    /// Runs the body on the carried values. Gives whether the loop continues, and what that depends on.
    fn iteration(
        &mut self,
        executor: &mut Executor,
        body: &Block,
        step: &Step,
        number: u64,
        (carried, facts): (&mut Contents, &mut Facts),
    ) -> Result<(bool, Dependence), RunError> {
        self.steps += 1;
        executor.machine.check_interrupt()?;
        if let Action::Timed(_) = step.action {
            executor.finish()?;
            self.enter(executor, body)?;
            return executor.finish().map(|()| (true, Dependence::default()));
        }
        let own = Dependence::of_loop(self.depth);
        let (counter, parameters) = body.parameters.split_at(body.parameters.len() - carried.len());
        for &counter in counter {
            executor.registers.set(counter, Content::Host(HostValue::Int(number.cast_signed())));
            self.facts[counter.0] = Fact { dependence: own, ..Fact::default() };
        }
        facts.iter_mut().for_each(|fact| fact.dependence = fact.dependence.union(own));
        executor.registers.set_all(parameters, carried);
        self.set_facts(parameters, facts);
        self.steps(executor, &body.steps)?;
        executor.registers.pass_on(&body.yielded[1..], &body.moved, carried);
        *facts = self.facts_of(&body.yielded[1..]);
        Ok((executor.registers.is_true(body.yielded[0]), self.facts[body.yielded[0].0].dependence))
    }

    fn is_exhausted(&self) -> bool {
        match self.extent {
            Extent::Whole => self.steps > MAX_STEPS,
            Extent::FirstIterations => self.steps > MAX_STEPS_OF_FIRST_ITERATIONS,
        }
    }

    fn has_seen_enough(&self, progress: &Progress) -> bool {
        let is_uniform = !self.decisions.includes(Dependence::of_loop(self.depth));
        let is_costly =
            (is_uniform || self.certainty != Certainty::Exact) && self.steps - progress.first_step > STEPS_PER_LOOP;
        progress.done >= 1 && self.is_exhausted()
            || progress.done >= MIN_ITERATIONS && (is_costly || self.extent == Extent::FirstIterations)
    }

    fn cut(&mut self, step: &Step, progress: &Progress) {
        self.may_overestimate |= self.decisions.includes(Dependence::of_loop(self.depth));
        let timeline = &mut *self.timeline.borrow_mut();
        let (time, remaining) = (timeline.end_of(HOST), progress.count.map(|count| count - progress.done));
        timeline
            .picture
            .iter_mut()
            .filter(|it| !it.is_full())
            .for_each(|it| it.cuts.push((time, step.origin, remaining)));
    }

    fn skip_the_rest(
        &mut self,
        executor: &mut Executor,
        body: &Block,
        step: &Step,
        progress: &mut Progress,
        typical: &Snapshot,
    ) {
        let is_uniform = !self.decisions.includes(Dependence::of_loop(self.depth));
        progress.is_open |= progress.count.is_none();
        self.may_overestimate |= !is_uniform;
        let certainty = match (progress.is_open, is_uniform) {
            (true, _) => Certainty::Open,
            (false, true) => Certainty::Exact,
            (false, false) => Certainty::About,
        };
        let remaining = progress.count.unwrap_or(rates::ITERATIONS).saturating_sub(progress.done);
        self.stats_of(step).sums.count += remaining as f64;
        self.extrapolate(executor, body, typical, (progress.done, remaining), certainty);
    }

    /// The estimated time so far.
    pub(super) fn now(&self) -> f64 {
        self.timeline.borrow().end() + self.skipped_seconds
    }
}

impl Progress {
    fn limit(&self) -> Option<u64> {
        self.count.or(self.is_open.then_some(rates::ITERATIONS.max(self.done)))
    }
}

/// The contents from outside `side` that it releases, and that the other side needs too.
fn back_up(executor: &Executor, side: &Block) -> Vec<(Register, Backup)> {
    let mut released = side.moved.clone();
    side.walk(&mut |step| {
        released.extend(&step.moved);
        step.action.blocks().for_each(|inner| released.extend(&inner.moved));
    });
    released.sort_unstable_by_key(|register| register.0);
    released.dedup();
    let backup = |register: Register| match (buffer_in(executor, register), executor.registers.get(register)) {
        (Some(buffer), _) if Rc::strong_count(buffer) == 1 && !buffer.is_read_only() => {
            let purpose =
                if let Space::Device(device) = buffer.space { Purpose::Compute(device) } else { Purpose::Pinned };
            Some((register, Backup::Sole(purpose, buffer.bytes)))
        }
        (_, Content::Empty) => None,
        (_, content) => Some((register, Backup::Held(content.clone()))),
    };
    released.into_iter().filter_map(backup).collect()
}
