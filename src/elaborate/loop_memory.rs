//! What the real loops in a nest have found so far.
//!
//! A loop inside another is visited again each time the outer one is tried. It starts from what it found the last
//! time, so that the cost of nesting adds up and does not multiply.
//!
//! Widening only goes one way, so most findings stay true. But which tensor a number becomes is a *guess*, since it
//! depends on variables that may widen later. A guess is kept only until some loop widens in a way that none has yet.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::rc::Rc;

use super::widen::Widened;
use crate::ir::Size;
use crate::library::{Scope, Value, Variable};
use crate::source::Span;

/// After this many in a row, a loop tries other guesses only if something new has widened.
const MAX_FAILURES: usize = 3;

#[derive(Default)]
pub struct Memory {
    /// A hash of the calls and loops that led here.
    pub route: u64,
    /// How often the innermost trial has come by each route.
    pub visits: HashMap<u64, usize>,
    /// How many trials are under way.
    pub depth: usize,
    found: HashMap<u64, Found>,
    /// A hash of each way in which a variable of some loop has widened.
    widenings: HashSet<u64>,
}

struct Found {
    variables: Vec<(Rc<str>, Widened)>,
    /// Each trial numbers its values anew, so the run-time sizes in guesses are kept as places among some variable's.
    sizes: HashMap<Size, (Rc<str>, usize)>,
    /// How many widenings were known.
    age: usize,
    failures: usize,
}

impl Memory {
    /// The route after a step from the current one.
    pub fn route_through(&self, step: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.route, step).hash(&mut hasher);
        hasher.finish()
    }

    /// A key that this visit to a loop shares with the same visit in other trials of the loops around it.
    pub fn visit(&mut self, span: Span) -> u64 {
        let visits = self.visits.entry(self.route_through(span)).or_default();
        *visits += 1;
        let visit = (span, *visits);
        self.route_through(visit)
    }

    pub fn note_widening(&mut self, key: u64, variable: &Variable, widened: &Widened) {
        let mut hasher = DefaultHasher::new();
        (key, &variable.name).hash(&mut hasher);
        widened.hash_outline(&mut hasher);
        self.widenings.insert(hasher.finish());
    }

    /// Keeps what a visit has found. The variables are as they were before the loop.
    pub fn keep(&mut self, key: u64, scope: &Scope, carried: Vec<(&Variable, &Widened)>, has_failed: bool) {
        if self.depth == 0 {
            (self.found, self.widenings) = Default::default();
            return;
        }
        let guessed = carried.iter().flat_map(|(variable, widened)| widened.guesses(&variable.value()));
        let wanted: HashSet<Size> = guessed.flatten().filter(|size| size.as_constant().is_none()).collect();
        let variables = carried.iter().map(|(variable, widened)| (variable.name.clone(), (*widened).clone())).collect();
        let failures = if has_failed { self.found.get(&key).map_or(0, |found| found.failures) + 1 } else { 0 };
        let sizes = places_of(wanted, scope);
        self.found.insert(key, Found { variables, sizes, age: self.widenings.len(), failures });
    }

    pub fn keeps_failing(&self, key: u64) -> bool {
        self.found.get(&key).is_some_and(|found| found.failures >= MAX_FAILURES && found.age == self.widenings.len())
    }

    pub fn recall(&self, key: u64, scope: &Scope, with_guesses: bool) -> Vec<(Rc<Variable>, Widened)> {
        let Some(found) = self.found.get(&key) else { return Vec::new() };
        let size_now = |size: &Size| {
            let Some((name, position)) = found.sizes.get(size) else { return size.as_constant().map(Size::from) };
            sizes_in(&scope.find(name)?.value()).nth(*position)
        };
        let guesses = (with_guesses && found.age == self.widenings.len()).then_some(&size_now as _);
        let recalled = |(name, widened): &(Rc<str>, Widened)| {
            let variable = scope.find_in_function(name)?;
            let widened = widened.recalled(&variable.value(), guesses);
            Some((variable, widened))
        };
        found.variables.iter().filter_map(recalled).collect()
    }
}

/// The sizes of its tensors, and its ints.
fn sizes_in(value: &Value) -> impl Iterator<Item = Size> {
    let sizes = |leaf: &Value| leaf.as_tensor().map_or_else(|| Vec::from_iter(leaf.as_size()), |it| it.shape.clone());
    value.leaves().flat_map(sizes)
}

/// For each size that a variable has: the oldest such variable, and the position among its sizes.
fn places_of(mut wanted: HashSet<Size>, scope: &Scope) -> HashMap<Size, (Rc<str>, usize)> {
    let mut places = HashMap::new();
    if wanted.is_empty() {
        return places;
    }
    let mut variables: Vec<_> = scope.visible_names().iter().filter_map(|name| scope.find(name)).collect();
    variables.sort_by_key(|variable| variable.born);
    for variable in variables {
        for (position, size) in sizes_in(&variable.value()).enumerate().filter(|(_, size)| wanted.remove(size)) {
            places.insert(size, (variable.name.clone(), position));
        }
    }
    places
}
