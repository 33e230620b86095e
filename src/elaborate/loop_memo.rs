//! Memoizes the fixed points of nested run-time loops.
//!
//! An inner loop is visited again on each speculation of the outer loop. It starts from its previous result, so that
//! the costs of nested loops add up instead of multiplying.
//!
//! Widening is monotonic, so most results stay valid. But the tensor type that a number widens to is a *guess*, since
//! it depends on variables that may widen later. A guess is invalidated when any loop widens in a new way.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::widen::Widened;
use crate::ir::Size;
use crate::library::{Scope, Value, Variable};
use crate::source::Span;

/// After this many failures in a row, a loop tries other guesses only if something new has widened.
const MAX_FAILURES: usize = 3;

#[derive(Default)]
pub struct LoopMemo {
    /// A hash of the calls and loops that led here.
    pub call_path: u64,
    /// How often the innermost speculation has reached each call path.
    pub visits: HashMap<u64, usize>,
    /// How many speculations are in progress.
    pub depth: usize,
    entries: HashMap<u64, MemoEntry>,
    /// A hash of each way in which a variable of some loop has widened.
    widenings: HashSet<u64>,
}

struct MemoEntry {
    variables: Vec<(Rc<str>, Widened)>,
    /// Each speculation numbers its values anew, so a run-time size in a guess is stored as the name of a variable and
    /// a position among that variable's sizes.
    sizes: HashMap<Size, (Rc<str>, usize)>,
    /// How many widenings were known when the entry was stored.
    generation: usize,
    failures: usize,
}

impl LoopMemo {
    /// Returns the current call path, extended by `step`.
    pub fn path_through(&self, step: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.call_path, step).hash(&mut hasher);
        hasher.finish()
    }

    /// Returns a memo key that identifies this visit to a loop across all speculations of the enclosing loops.
    pub fn visit(&mut self, span: Span) -> u64 {
        let visits = self.visits.entry(self.path_through(span)).or_default();
        *visits += 1;
        let visit = (span, *visits);
        self.path_through(visit)
    }

    pub fn note_widening(&mut self, key: u64, variable: &Variable, widened: &Widened) {
        let mut hasher = DefaultHasher::new();
        (key, &variable.name).hash(&mut hasher);
        widened.hash_structure(&mut hasher);
        self.widenings.insert(hasher.finish());
    }

    /// Stores the result of a visit. The variables must have the values that they had before the loop.
    pub fn store(&mut self, key: u64, scope: &Scope, carried: Vec<(&Variable, &Widened)>, has_failed: bool) {
        if self.depth == 0 {
            (self.entries, self.widenings) = Default::default();
            return;
        }
        let guessed = carried.iter().flat_map(|(variable, widened)| widened.guesses(&variable.value()));
        let wanted: HashSet<Size> = guessed.flatten().filter(|size| size.as_constant().is_none()).collect();
        let variables = carried.iter().map(|(variable, widened)| (variable.name.clone(), (*widened).clone())).collect();
        let failures = if has_failed { self.entries.get(&key).map_or(0, |entry| entry.failures) + 1 } else { 0 };
        let sizes = locations_of(wanted, scope);
        self.entries.insert(key, MemoEntry { variables, sizes, generation: self.widenings.len(), failures });
    }

    pub fn keeps_failing(&self, key: u64) -> bool {
        self.entries
            .get(&key)
            .is_some_and(|entry| entry.failures >= MAX_FAILURES && entry.generation == self.widenings.len())
    }

    pub fn lookup(&self, key: u64, scope: &Scope, with_guesses: bool) -> Vec<(Rc<Variable>, Widened)> {
        let Some(entry) = self.entries.get(&key) else { return Vec::new() };
        let size_now = |size: &Size| {
            let Some((name, position)) = entry.sizes.get(size) else { return size.as_constant().map(Size::from) };
            sizes_in(&scope.find(name)?.value()).nth(*position)
        };
        let guesses = (with_guesses && entry.generation == self.widenings.len()).then_some(&size_now as _);
        let adapted_to = |(name, widened): &(Rc<str>, Widened)| {
            let variable = scope.find_in_function(name)?;
            let widened = widened.adapted_to(&variable.value(), guesses);
            Some((variable, widened))
        };
        entry.variables.iter().filter_map(adapted_to).collect()
    }
}

/// The sizes of the tensors in `value`, and the ints in it.
fn sizes_in(value: &Value) -> impl Iterator<Item = Size> {
    let sizes = |leaf: &Value| leaf.as_tensor().map_or_else(|| Vec::from_iter(leaf.as_size()), |it| it.shape.clone());
    value.leaves().flat_map(sizes)
}

/// Finds, for each wanted size, the oldest variable that has it and its position among that variable's sizes.
fn locations_of(mut wanted: HashSet<Size>, scope: &Scope) -> HashMap<Size, (Rc<str>, usize)> {
    let mut locations = HashMap::new();
    if wanted.is_empty() {
        return locations;
    }
    let mut variables: Vec<_> = scope.visible_names().iter().filter_map(|name| scope.find(name)).collect();
    variables.sort_by_key(|variable| variable.created_at);
    for variable in variables {
        for (position, size) in sizes_in(&variable.value()).enumerate().filter(|(_, size)| wanted.remove(size)) {
            locations.insert(size, (variable.name.clone(), position));
        }
    }
    locations
}
