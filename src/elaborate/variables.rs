//! An undo log (a trail) of assignments, so that a branch or a loop's body can be rolled back.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use crate::library::{Scope, Time, Value, Variable};
use crate::source::Span;

/// Variables with new values, in the order of their declarations.
pub type Changes = BTreeMap<Time, (Rc<Variable>, Value)>;

#[derive(Default)]
pub struct Variables {
    clock: Time,
    /// Each assignment, with the value that it replaced.
    trail: Vec<(Rc<Variable>, Value)>,
}

/// A point in the trail, to which the assignments can be undone.
#[derive(Clone, Copy)]
pub struct TrailMark {
    pub time: Time,
    assignments: usize,
}

impl Variables {
    pub fn starting_at(clock: Time) -> Self {
        Self { clock, ..Self::default() }
    }

    pub fn now(&self) -> TrailMark {
        TrailMark { time: self.clock, assignments: self.trail.len() }
    }

    /// Advances the logical clock, and returns the timestamp for a new variable or closure.
    pub fn tick(&mut self) -> Time {
        self.clock += 1;
        self.clock - 1
    }

    pub fn declare(&mut self, scope: &Scope, name: &Rc<str>, value: Value, read_extent: Option<Span>) {
        scope.declare(name, self.tick(), read_extent, value);
    }

    pub fn assign(&mut self, variable: &Rc<Variable>, value: Value) {
        self.trail.push((variable.clone(), variable.replace(value)));
    }

    /// Undoes the assignments since `mark`, and returns the last values of the variables that existed then.
    pub fn undo(&mut self, mark: TrailMark) -> Changes {
        let mut changes = Changes::new();
        for (variable, old) in self.trail.drain(mark.assignments..).rev() {
            let new = variable.replace(old);
            if variable.created_at < mark.time {
                changes.entry(variable.created_at).or_insert((variable, new));
            }
        }
        changes
    }

    /// The variables that existed at `mark` and have been assigned to since.
    pub fn assigned_since(&self, mark: TrailMark) -> Vec<Rc<Variable>> {
        let mut seen = HashSet::new();
        let assigned = self.trail[mark.assignments..].iter().map(|(variable, _)| variable);
        assigned
            .filter(|variable| variable.created_at < mark.time && seen.insert(variable.created_at))
            .cloned()
            .collect()
    }

    /// Drops the trail entries since `mark` for the variables in `assigned`, and adds the other variables to that
    /// set. Afterwards it is no longer possible to roll back to a point after a variable's first assignment.
    pub fn compact_trail(&mut self, mark: TrailMark, assigned: &mut HashSet<Time>) {
        let is_repeat = |(variable, _): &mut (Rc<Variable>, Value)| !assigned.insert(variable.created_at);
        self.trail.extract_if(mark.assignments.., is_repeat).for_each(drop);
    }

    /// Makes the assignments since `mark` final. A finished call or import has assigned only to its own variables.
    pub fn commit(&mut self, mark: TrailMark) {
        self.trail.truncate(mark.assignments);
    }
}
