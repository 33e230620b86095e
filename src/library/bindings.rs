//! The values that the names in a program have had, which an editor shows as types.

use std::collections::HashMap;

use super::Value;
use crate::source::Span;

/// The most types that are kept for one place.
const MAX_TYPES: usize = 16;
/// Lists and records that are alike down to this depth count as one type.
const COMPARED_DEPTH: usize = 3;
const COMPARED_PARTS: usize = 8;

/// For the span of a name, a value of each type that it has had. For that of a function, a list for each kind of call:
/// the parameters, and then the result.
#[derive(Default)]
pub struct Bindings {
    values: HashMap<Span, Vec<Value>>,
    /// The span of each value, in order, so that a rollback can forget the latest.
    log: Vec<Span>,
}

impl Bindings {
    pub fn at(&self, span: Span) -> &[Value] {
        self.values.get(&span).map_or(&[], Vec::as_slice)
    }

    pub fn add(&mut self, span: Span, value: &Value) {
        let known = self.values.entry(span).or_default();
        let is_new = || known.iter().all(|other| !are_alike(value, other, COMPARED_DEPTH));
        if known.len() < MAX_TYPES && !matches!(value, Value::Conflict(_)) && is_new() {
            known.push(value.clone());
            self.log.push(span);
        }
    }

    pub(super) fn count(&self) -> usize {
        self.log.len()
    }

    pub(super) fn keep_first(&mut self, count: usize) {
        for span in self.log.drain(count.min(self.log.len())..) {
            self.values.entry(span).or_default().pop();
        }
    }
}

fn are_alike(a: &Value, b: &Value, depth: usize) -> bool {
    let all_alike = |pairs: &mut dyn Iterator<Item = (&Value, &Value)>| {
        depth == 0 || pairs.take(COMPARED_PARTS).all(|(a, b)| are_alike(a, b, depth - 1))
    };
    match (a, b) {
        (Value::Tensor(a), Value::Tensor(b)) => {
            let [sizes, others] = [a, b].map(|tensor| tensor.shape.iter().map(|size| size.as_constant()));
            a.dtype == b.dtype && a.home.map(|home| home.device) == b.home.map(|home| home.device) && sizes.eq(others)
        }
        (Value::Complex(a), Value::Complex(b)) => are_alike(&a.parts[0], &b.parts[0], depth),
        (Value::List(a), Value::List(b)) => a.len() == b.len() && all_alike(&mut a.iter().zip(b.iter())),
        (Value::Record(a), Value::Record(b)) => a.len() == b.len() && all_alike(&mut a.values().zip(b.values())),
        _ => a.type_name() == b.type_name(),
    }
}
