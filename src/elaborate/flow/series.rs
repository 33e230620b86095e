//! Keeps the cost of a long series, of statements or of unrolled iterations, linear.
//!
//! Each step that may jump leaves a branch open, and all later steps would lie inside it. So after a few, the open
//! branches are closed, and one takes their place:
//! ```text
//! exit, a, b = if c { yield 1, a0, _ } else { ...; if d { yield 1, a1, _ } else { ...; yield 0, _, b2 } }
//! if exit != 0 { yield a } else { the later steps, which go on with b }
//! ```
//! The path that has not jumped does not meet the others here, so its constants stay constants.

use std::collections::HashSet;

use super::{Mark, OpenBranch, Outcome, Side, Stop};
use crate::elaborate::Evaluator;
use crate::elaborate::variables::{Changes, Moment};
use crate::elaborate::widen::Widened;
use crate::library::{Result, Scope, Time, Value};

const MAX_OPEN_BRANCHES: usize = 16;

pub struct Series {
    /// The last moment between two steps at which none of the branches that are to be closed was open.
    base: Mark,
    /// When the latest step began, and how many branches were open then.
    step: (Moment, usize),
    /// The variables that steps have assigned to since a branch was last opened.
    assigned: HashSet<Time>,
}

impl Evaluator<'_> {
    pub(in crate::elaborate) fn start_series(&self) -> Series {
        let base = self.mark();
        Series { base, step: (base.moment, base.open_branches), assigned: HashSet::new() }
    }

    /// Comes before each step. `declaring` is the scope that the steps share, if they do.
    pub(in crate::elaborate) fn begin_step(&mut self, series: &mut Series, declaring: Option<&Scope>) -> Result<()> {
        let (began, were_open) = series.step;
        if self.open_branches.len() == were_open {
            self.variables.forget_repeats(began, &mut series.assigned);
        } else {
            series.assigned.clear();
        }
        match self.open_branches.len() - series.base.open_branches {
            0 => series.base = self.mark(),
            1..MAX_OPEN_BRANCHES => {}
            _ => series.base = self.merge_branches(&series.base, declaring)?,
        }
        series.step = (self.variables.now(), self.open_branches.len());
        Ok(())
    }

    /// Makes one open branch of those since `base`, and gives the next base.
    fn merge_branches(&mut self, base: &Mark, declaring: Option<&Scope>) -> Result<Mark> {
        let mut variables = self.variables.assigned_since(base.moment);
        variables.extend(declaring.map(|scope| scope.declared_since(base.moment.time)).unwrap_or_default());
        let staying = Value::list(variables.iter().map(|variable| variable.value()).collect());
        // A function that was made inside the branches cannot leave them.
        let returns_function = |branch: &OpenBranch| branch.jumped.outcome.horizon == Time::MAX;
        if Widened::leaving(&staying, base).is_err()
            || self.open_branches[base.open_branches..].iter().any(returns_function)
        {
            return Ok(self.mark());
        }
        let stays = Outcome { staying: Some(staying), ..Outcome::default() };
        let mut outcome = self.settle(base.open_branches, base.moment.time, Err(Stop::Jump(Box::new(stays))))?;
        let mut changes: Changes = self.variables.undo(base.moment);
        let staying = outcome.staying.take().unwrap_or(Value::None);
        for (variable, value) in variables.iter().zip(staying.parts().unwrap_or_default()) {
            changes.entry(variable.born).or_insert_with(|| (variable.clone(), variable.value()));
            self.assign_named(variable, value.clone());
        }
        changes.retain(|&born, _| outcome.needs_variable(born));
        let next = self.mark();
        self.go_on_unless_jumped(Side { block: Default::default(), changes, outcome })?;
        Ok(next)
    }
}
