//! Merges open branches, so that a long run of statements or unrolled iterations compiles in linear time.
//!
//! A step is one statement or iteration. Each step that may jump leaves a branch open, and all later steps would nest
//! inside that branch. So after a few steps, the open branches are closed and replaced by a single one:
//! ```text
//! exit, a, b = if c { yield 1, a0, _ } else { ...; if d { yield 1, a1, _ } else { ...; yield 0, _, b2 } }
//! if exit != 0 { yield a } else { the later steps, which go on with b }
//! ```
//! The fallthrough path is not joined with the paths that jumped, so its constants stay constants.

use std::collections::HashSet;

use super::{Mark, OpenBranch, Outcome, Side, Stop};
use crate::elaborate::Evaluator;
use crate::elaborate::variables::{Changes, TrailMark};
use crate::elaborate::widen::Widened;
use crate::library::{Result, Scope, Time, Value};

const MAX_OPEN_BRANCHES: usize = 16;

pub struct BranchMerger {
    /// The last point between two steps at which none of the branches to be merged was open.
    base: Mark,
    /// When the latest step began, and how many branches were open then.
    step: (TrailMark, usize),
    /// The variables that steps have assigned to since a branch was last opened.
    assigned: HashSet<Time>,
}

impl Evaluator<'_> {
    pub(in crate::elaborate) fn branch_merger(&self) -> BranchMerger {
        let base = self.mark();
        BranchMerger { base, step: (base.trail, base.open_branches), assigned: HashSet::new() }
    }

    /// Must be called before each step. `declaring` is the scope that the steps share, if they share one.
    pub(in crate::elaborate) fn begin_step(
        &mut self,
        merger: &mut BranchMerger,
        declaring: Option<&Scope>,
    ) -> Result<()> {
        let (began, were_open) = merger.step;
        if self.open_branches.len() == were_open {
            self.variables.compact_trail(began, &mut merger.assigned);
        } else {
            merger.assigned.clear();
        }
        match self.open_branches.len() - merger.base.open_branches {
            0 => merger.base = self.mark(),
            1..MAX_OPEN_BRANCHES => {}
            _ => merger.base = self.merge_branches(&merger.base, declaring)?,
        }
        merger.step = (self.variables.now(), self.open_branches.len());
        Ok(())
    }

    /// Merges the branches opened since `base` into one, and returns the next base.
    fn merge_branches(&mut self, base: &Mark, declaring: Option<&Scope>) -> Result<Mark> {
        let mut variables = self.variables.assigned_since(base.trail);
        variables.extend(declaring.map(|scope| scope.declared_since(base.trail.time)).unwrap_or_default());
        let fallthrough = Value::list(variables.iter().map(|variable| variable.value()).collect());
        // A function that was made inside the branches cannot leave them.
        let returns_function = |branch: &OpenBranch| branch.jumped.outcome.live_before == Time::MAX;
        if Widened::escaping(&fallthrough, base).is_err()
            || self.open_branches[base.open_branches..].iter().any(returns_function)
        {
            return Ok(self.mark());
        }
        let stays = Outcome { fallthrough: Some(fallthrough), ..Outcome::default() };
        let mut outcome = self.join_branches(base.open_branches, base.trail.time, Err(Stop::Jump(Box::new(stays))))?;
        let mut changes: Changes = self.variables.undo(base.trail);
        let fallthrough = outcome.fallthrough.take().unwrap_or(Value::None);
        for (variable, value) in variables.iter().zip(fallthrough.parts().unwrap_or_default()) {
            changes.entry(variable.created_at).or_insert_with(|| (variable.clone(), variable.value()));
            self.assign_named(variable, value.clone());
        }
        changes.retain(|&created_at, _| outcome.needs_variable(created_at));
        let next = self.mark();
        self.continue_unless_jumped(Side { block: Default::default(), changes, outcome })?;
        Ok(next)
    }
}
