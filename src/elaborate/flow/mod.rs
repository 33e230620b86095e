//! Lowers run-time branches, `break`, `continue` and `return` to structured control flow, with phis at the joins.
//!
//! The IR has no jumps. When one side of an `if` jumps, the other side's block stays open, and evaluation goes on
//! inside it:
//! ```text
//! if c { return a }        if c { yield a } else { rest; yield b }
//! rest; b
//! ```
//! An open branch is closed, and its sides are joined, at the jump's target. When a side jumps on only some paths, the
//! `if` also yields an exit code, and the code that follows goes into a second `if` that tests the code.

mod merger;

use tl_runtime::host::{BinaryOp, HostOp};

use tl_kernels::DType;

use super::Evaluator;
use super::variables::{Changes, TrailMark};
use super::widen::Widened;
use crate::ir::{self, Block, Control, Op};
use crate::library::{Cause, Checkpoint, Error, Result, Site, Time, Value};

pub type Evaluated<T = Value> = std::result::Result<T, Stop>;

/// The reason why evaluation does not continue with the next statement.
pub enum Stop {
    Error(Error),
    /// Every path has jumped.
    Jump(Box<Outcome>),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Each number is both a bit in a set of jumps and the jump's exit code at run time. The code 0 means no jump.
#[derive(Clone, Copy)]
pub enum Jump {
    Continue = 1,
    Break = 2,
    Return = 4,
}

/// The ways in which some code may end.
#[derive(Clone)]
pub struct Outcome {
    /// The code's value, if some path reaches its end.
    pub value: Option<Value>,
    /// The returned value, if some path returns.
    pub returned: Option<Value>,
    /// The set of jumps that the code may make.
    jumps: u8,
    /// The exit code of the jump that is made at run time.
    pub exit: Value,
    /// After a jump, only the variables created before this time are live.
    live_before: Time,
    /// The values that the fallthrough path carries out of the branches that are being merged.
    fallthrough: Option<Value>,
}

impl Default for Outcome {
    fn default() -> Self {
        Self { value: None, returned: None, jumps: 0, exit: Value::Int(0), live_before: 0, fallthrough: None }
    }
}

impl Outcome {
    fn of_jump(jump: Jump, live_before: Time) -> Self {
        Self { jumps: jump as u8, exit: Value::Int(jump as i64), live_before, ..Self::default() }
    }

    pub fn may(&self, jump: Jump) -> bool {
        self.jumps & jump as u8 != 0
    }

    fn needs_variable(&self, created_at: Time) -> bool {
        self.value.is_some() || created_at < self.live_before
    }
}

/// A checkpoint of the IR, the variables and the open branches, to which evaluation can roll back.
#[derive(Clone, Copy)]
pub struct Mark {
    pub checkpoint: Checkpoint,
    pub trail: TrailMark,
    pub open_branches: usize,
    pub autocast: Option<DType>,
}

#[derive(Clone, Copy)]
struct Fork {
    condition: ir::Value,
    site: Site,
    start: Mark,
    /// The length of the file history at the fork.
    first_event: usize,
}

/// One side of a fork.
struct Side {
    block: Block,
    changes: Changes,
    outcome: Outcome,
}

pub struct OpenBranch {
    fork: Fork,
    jumped: Side,
    /// Whether the side that jumped is the one where the condition holds.
    jumped_first: bool,
}

/// A phi: one value that is joined after a fork. A side is `None` if the value is dead on that path.
struct Phi {
    sides: [Option<Value>; 2],
    /// An existing value that a dead side can yield at no cost.
    placeholder: Option<Value>,
    name: String,
}

impl Evaluator<'_> {
    pub(super) fn mark(&self) -> Mark {
        Mark {
            checkpoint: self.cx.checkpoint(),
            trail: self.variables.now(),
            open_branches: self.open_branches.len(),
            autocast: self.cx.autocast,
        }
    }

    pub(super) fn roll_back(&mut self, mark: &Mark) {
        self.cx.roll_back(mark.checkpoint);
        self.variables.undo(mark.trail);
        self.open_branches.truncate(mark.open_branches);
    }

    /// Runs `work`. During speculation, a failure is recorded and rolled back, because widening may still fix it.
    pub(super) fn defer_errors(&mut self, start: &Mark, work: impl FnOnce(&mut Self) -> Evaluated) -> Evaluated {
        match (work(self), &mut self.frame.speculation) {
            (Err(Stop::Error(error)), Some(first)) if matches!(error.cause, Cause::Program | Cause::Reported) => {
                first.get_or_insert(error);
                self.roll_back(start);
                Ok(Value::None)
            }
            (result, _) => result,
        }
    }

    /// Makes the jump for a `break` or a `continue`.
    pub(super) fn leave_iteration(&self, jump: Jump) -> Stop {
        let live_before = self.frame.loops.last().map_or(0, |(_, start)| *start);
        Stop::Jump(Box::new(Outcome::of_jump(jump, live_before)))
    }

    pub(super) fn leave_function(&mut self, result: Value) -> Stop {
        // Only a closure can read the function's variables afterwards.
        let has_closure = result.has_function();
        let returned = Some(self.cx.placed(result, self.frame.result_home));
        let outcome = Outcome::of_jump(Jump::Return, if has_closure { Time::MAX } else { 0 });
        Stop::Jump(Box::new(Outcome { returned, ..outcome }))
    }

    /// Evaluates the side that a constant `condition` chooses, or else both.
    pub(super) fn branch(
        &mut self,
        condition: &Value,
        mut side: impl FnMut(&mut Self, bool) -> Evaluated,
    ) -> Evaluated {
        if let Value::Bool(holds) = *condition {
            return side(self, holds);
        }
        let fork = self.fork(condition);
        let mut evaluate = |holds| {
            self.cx.builder.open(Block::default());
            let first_event = self.cx.saves.count();
            let result = side(self, holds);
            let outcome = self.join_branches(fork.start.open_branches, fork.start.trail.time, result)?;
            // A file saved on one side is visible to later code only once evaluation continues from that side.
            let events = first_event..self.cx.saves.count();
            self.cx.saves.set_may_precede(events.clone(), false);
            Ok::<_, Error>((self.side(&fork, outcome), events))
        };
        let ((first, first_events), (second, second_events)) = (evaluate(true)?, evaluate(false)?);
        self.cx.saves.set_may_precede(first_events, first.outcome.value.is_some());
        self.cx.saves.set_may_precede(second_events, second.outcome.value.is_some());
        match (first.outcome.value.is_some(), second.outcome.value.is_some()) {
            (false, true) => self.continue_in(second, OpenBranch { fork, jumped: first, jumped_first: true }),
            (true, false) => self.continue_in(first, OpenBranch { fork, jumped: second, jumped_first: false }),
            _ => {
                self.join(&fork, [first, second], Time::MAX).map_err(Stop::Error).and_then(|joined| self.resume(joined))
            }
        }
    }

    fn fork(&mut self, condition: &Value) -> Fork {
        let first_event = self.cx.saves.count();
        Fork { condition: self.cx.operand(condition), site: self.cx.site, start: self.mark(), first_event }
    }

    fn side(&mut self, fork: &Fork, outcome: Outcome) -> Side {
        Side { block: self.cx.builder.close(), changes: self.variables.undo(fork.start.trail), outcome }
    }

    fn continue_in(&mut self, side: Side, branch: OpenBranch) -> Evaluated {
        self.cx.builder.open(side.block);
        side.changes.into_values().for_each(|(variable, value)| self.variables.assign(&variable, value));
        self.open_branches.push(branch);
        self.resume(side.outcome)
    }

    /// Continues after code with this outcome, on the paths that did not jump.
    pub(super) fn resume(&mut self, mut outcome: Outcome) -> Evaluated {
        let Some(value) = outcome.value.take() else { return Err(Stop::Jump(Box::new(outcome))) };
        if outcome.jumps != 0 {
            self.continue_unless_jumped(Side { block: Block::default(), changes: Changes::new(), outcome })?;
        }
        Ok(value)
    }

    /// Opens a branch for the paths whose exit code says that they did not jump.
    fn continue_unless_jumped(&mut self, mut jumped: Side) -> Result<()> {
        let has_jumped = self.cx.arithmetic(BinaryOp::Ne, &jumped.outcome.exit, &Value::Int(0))?;
        if jumped.outcome.jumps.is_power_of_two() {
            jumped.outcome.exit = Value::Int(jumped.outcome.jumps.into());
        }
        let fork = self.fork(&has_jumped);
        self.open_branches.push(OpenBranch { fork, jumped, jumped_first: true });
        self.cx.builder.open(Block::default());
        Ok(())
    }

    /// Closes and joins all but the first `keep_open` open branches. Variables created at `live_before` or later are
    /// dead.
    pub(super) fn join_branches(&mut self, keep_open: usize, live_before: Time, result: Evaluated) -> Result<Outcome> {
        let mut outcome = match result {
            Ok(value) => Outcome { value: Some(value), ..Outcome::default() },
            Err(Stop::Jump(outcome)) => *outcome,
            Err(Stop::Error(error)) => return Err(error),
        };
        for OpenBranch { fork, jumped, jumped_first } in self.open_branches.split_off(keep_open).into_iter().rev() {
            let fell_through = self.side(&fork, outcome);
            outcome = self.join(
                &fork,
                if jumped_first { [jumped, fell_through] } else { [fell_through, jumped] },
                live_before,
            )?;
        }
        Ok(outcome)
    }

    /// Ends an unrolled loop, or one iteration of it, that began at `start`. The paths that made `jump` rejoin here.
    pub(super) fn resolve_jump(&mut self, jump: Jump, start: &Mark, result: Evaluated) -> Evaluated {
        let mut branches = start.open_branches..self.open_branches.len();
        let first = branches.find(|&at| self.open_branches[at].jumped.outcome.may(jump));
        let mut outcome = self.join_branches(first.unwrap_or(self.open_branches.len()), start.trail.time, result)?;
        if outcome.may(jump) {
            outcome.jumps &= !(jump as u8);
            outcome.value = Some(Value::None);
            let is_this_jump = self.cx.arithmetic(BinaryOp::Eq, &outcome.exit, &Value::Int(jump as i64))?;
            outcome.exit = match outcome.jumps {
                0 => Value::Int(0),
                _ => self.cx.host(HostOp::Select, &[is_this_jump, Value::Int(0), outcome.exit])?,
            };
        }
        self.resume(outcome)
    }

    /// Emits the `if`, and assigns to the variables that its sides changed.
    fn join(&mut self, fork: &Fork, [first, second]: [Side; 2], live_before: Time) -> Result<Outcome> {
        self.cx.saves.set_may_precede(fork.first_event..self.cx.saves.count(), true);
        let mut changed = first.changes.clone();
        changed.extend(second.changes.clone());
        changed.retain(|&created_at, _| {
            created_at < live_before && [&first, &second].iter().any(|side| side.outcome.needs_variable(created_at))
        });
        let of_variables = changed.iter().map(|(&created_at, (variable, _))| {
            let on =
                |side: &Side| side.changes.get(&created_at).map_or_else(|| variable.value(), |(_, new)| new.clone());
            let sides = [&first, &second].map(|side| side.outcome.needs_variable(created_at).then(|| on(side)));
            Phi { sides, placeholder: Some(variable.value()), name: variable.name.to_string() }
        });
        let (a, b) = (&first.outcome, &second.outcome);
        let of_outcome = [
            [Some(a.exit.clone()), Some(b.exit.clone())],
            [a.value.clone(), b.value.clone()],
            [a.returned.clone(), b.returned.clone()],
            [a.fallthrough.clone(), b.fallthrough.clone()],
        ];
        let of_outcome = of_outcome.map(|sides| Phi { sides, placeholder: None, name: String::new() });
        let phis: Vec<Phi> = of_outcome.into_iter().chain(of_variables).collect();
        let (jumps, live_before) = (a.jumps | b.jumps, a.live_before.max(b.live_before));

        let site = std::mem::replace(&mut self.cx.site, fork.site);
        let mut joined = self.emit_if(fork, [first.block, second.block], &phis)?.into_iter();
        self.cx.site = site;
        let mut next = || joined.next().flatten();
        let exit = next().unwrap_or(Value::Int(0));
        let outcome = Outcome { exit, value: next(), returned: next(), fallthrough: next(), jumps, live_before };
        for ((variable, _), value) in changed.into_values().zip(joined.flatten()) {
            self.assign_named(&variable, value);
        }
        Ok(outcome)
    }

    /// Emits the `if`, and returns the result of each phi.
    fn emit_if(&mut self, fork: &Fork, blocks: [Block; 2], phis: &[Phi]) -> Result<Vec<Option<Value>>> {
        let plans: Vec<Option<(Widened, Value)>> = phis.iter().map(|phi| self.plan(fork, phi)).collect();
        let mut closed = Vec::new();
        for (position, block) in blocks.into_iter().enumerate() {
            self.cx.builder.open(block);
            let mut yielded = Vec::new();
            for (phi, plan) in phis.iter().zip(&plans) {
                match (plan, &phi.sides[position]) {
                    (None, _) => {}
                    (Some((widened, template)), Some(value)) => {
                        widened.pass(&mut self.cx, template, value, &mut yielded)?
                    }
                    (Some((widened, _)), None) => {
                        widened.pass_dummy(&mut self.cx, phi.placeholder.as_ref(), &mut yielded)?
                    }
                }
            }
            closed.push(self.cx.close_yielding(yielded));
        }
        let mut results = Vec::new();
        let mut receive =
            |(widened, template): (Widened, Value)| widened.receive(&mut self.cx, &template, &mut results);
        let joined = plans.into_iter().map(|plan| plan.map(&mut receive)).collect();
        self.cx.push_nested(Op::Control(Control::If), vec![fork.condition], results, closed);
        Ok(joined)
    }

    /// Returns which parts of a phi must be yielded, and the template value that supplies the other parts.
    fn plan(&self, fork: &Fork, phi: &Phi) -> Option<(Widened, Value)> {
        let (widened, template) = match &phi.sides {
            [None, None] => return None,
            [Some(only), None] | [None, Some(only)] => (Widened::escaping(only, &fork.start), only.clone()),
            [Some(first), Some(second)] => {
                // A path that is not taken must not reorder a record's keys.
                let first = phi.placeholder.as_ref().map_or_else(|| first.clone(), |before| first.ordered_like(before));
                let mut widened = Widened::Same;
                (widened.widen(&first, second, &fork.start).map(|()| widened), first)
            }
        };
        Some(match widened {
            Ok(widened) => (widened, template),
            Err(mismatch) => {
                let paths = ["on one path", "on the other"];
                (Widened::Same, mismatch.into_conflict(&self.cx, &phi.name, paths, fork.condition.index()))
            }
        })
    }
}
