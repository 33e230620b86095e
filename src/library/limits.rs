//! Limits on the sizes of lists, records, strings and shapes, and the errors for exceeding them.

use tl_runtime::value::{MAX_ITEMS, check_text_length};

use super::{Cause, Context, Error, Result, Value};
use crate::ir::{MAX_VALUES, Size};

const MAX_ITEM_DEPTH: usize = 1000;
const MAX_DIMENSIONS: usize = 32;
/// With more elements, a tensor's bytes could not be counted in 64 bits.
const MAX_ELEMENTS: i64 = i64::MAX / 8;
/// The maximum number of terms in the polynomial that counts a tensor's elements.
const MAX_TERMS: usize = 1024;

/// What is known about a nested value without walking it. The node count and depth bound the cost of a walk.
#[derive(Clone, Copy)]
pub struct TreeSize {
    pub values: usize,
    depth: usize,
    pub has_function: bool,
    pub has_complex: bool,
}

impl TreeSize {
    pub const LEAF: Self = Self { values: 1, depth: 0, has_function: false, has_complex: false };
    pub const FUNCTION: Self = Self { has_function: true, ..Self::LEAF };
    pub const COMPLEX: Self = Self { has_complex: true, ..Self::LEAF };

    /// The size of a value that has these parts.
    pub fn of_parts<'a>(parts: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut whole = Self { depth: 1, ..Self::LEAF };
        for part in parts {
            let Self { values, depth, has_function, has_complex } = part.tree_size();
            whole.values = whole.values.saturating_add(values);
            whole.depth = whole.depth.max(depth + 1);
            whole.has_function |= has_function;
            whole.has_complex |= has_complex;
        }
        whole
    }
}

impl Context {
    /// Returns `value`, or an error if it is a list or record that is too large to work with.
    pub fn within_limits(&self, value: Value) -> Result<Value> {
        let TreeSize { values, depth, .. } = value.tree_size();
        if depth > MAX_ITEM_DEPTH {
            let error = self.error(format!("lists and records nest more than {MAX_ITEM_DEPTH} deep here"));
            return Err(error.help("`xs + [x]` makes a list longer, and not deeper").because(Cause::Limit));
        }
        self.check_item_count(values - 1).map(|()| value)
    }

    pub(super) fn check_item_count(&self, count: usize) -> Result<()> {
        if count <= MAX_ITEMS {
            return Ok(());
        }
        let error = self.error(format!("a list or record holds at most {MAX_ITEMS} items"));
        Err(error.help("keep this much data in a tensor").because(Cause::Limit))
    }

    pub(super) fn check_text_length(&self, bytes: usize) -> Result<()> {
        check_text_length(bytes).map_err(|error| self.host_error(error).because(Cause::Limit))
    }

    pub fn check_shape(&self, shape: &[Size]) -> Result<()> {
        if shape.len() > MAX_DIMENSIONS {
            return Err(self.error(format!("a tensor has at most {MAX_DIMENSIONS} dimensions, not {}", shape.len())));
        }
        let mut sums = shape.iter().filter(|size| size.terms().nth(1).is_some());
        let times = |count: Size, size| Some(&count * size).filter(|count| count.terms().count() <= MAX_TERMS);
        if sums.next().is_some_and(|first| sums.try_fold(first.clone(), times).is_none()) {
            let error = self.error("this shape has too many sizes that are different sums of run-time ints");
            return Err(error.help("merge some dimensions, or give them constant sizes").because(Cause::Limit));
        }
        let mut constants = shape.iter().filter(|size| size.symbols().next().is_none());
        let count = constants.try_fold(1_i64, |count, size| count.checked_mul(size.as_constant()?.max(1)));
        match count {
            Some(..=MAX_ELEMENTS) => Ok(()),
            _ => Err(self.error(format!("a tensor of shape {} is too large to exist", self.shape_text(shape)))),
        }
    }

    pub fn too_large(&self, how: &str) -> Error {
        self.error(format!("the program is too large once its calls and lists are unrolled: it {how}"))
            .because(Cause::TooLarge)
    }

    pub fn check_value_count(&self) -> Result<()> {
        if self.builder.values.len() > MAX_VALUES { Err(self.too_many_values()) } else { Ok(()) }
    }

    pub(super) fn too_many_values(&self) -> Error {
        self.too_large(&format!("has more than {MAX_VALUES} values"))
    }
}
