//! `str[n]`: a list of strings whose length only the run knows.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::HostError;

pub const MAX_STRINGS: usize = 1 << 27;

/// A run of slots in a buffer that other lists may share. A slot is written only once, so a list can be extended into
/// the empty slots after it without changing any other list. Cloning and slicing take constant time.
#[derive(Clone, Default)]
pub struct Strings {
    slots: Arc<Vec<OnceLock<Arc<str>>>>,
    range: Range<usize>,
}

impl Strings {
    /// Fails past the limit on a list's length.
    pub fn collect<S: Into<Arc<str>>>(items: impl IntoIterator<Item = S>) -> Result<Self, HostError> {
        let mut builder = StringsBuilder::default();
        items.into_iter().try_for_each(|item| builder.push(item.into()))?;
        Ok(builder.finish())
    }

    pub fn len(&self) -> usize {
        self.range.len()
    }

    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    /// Panics unless `position` is below the length.
    pub fn get(&self, position: usize) -> &Arc<str> {
        filled(&self.slots[self.range.clone()][position])
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Arc<str>> {
        self.slots[self.range.clone()].iter().map(filled)
    }

    /// Panics unless `range` lies within the list.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let (start, length) = (self.range.start + range.start, self.slots[self.range.clone()][range].len());
        Self { slots: self.slots.clone(), range: start..start + length }
    }

    /// This list and then `more`. Extending a list again and again takes amortized constant time for each item.
    pub fn extended(&self, more: &Self) -> Result<Self, HostError> {
        if self.is_empty() {
            return Ok(more.clone());
        }
        let Range { start, end } = self.range;
        // Whoever fills the first slot after the list owns the rest, since no other list reaches past it.
        let claim = |(slot, item): (&OnceLock<_>, &Arc<str>)| slot.set(item.clone()).is_ok();
        if self.slots.get(end..end + more.len()).is_some_and(|free| free.iter().zip(more.iter()).all(claim)) {
            return Ok(Self { slots: self.slots.clone(), range: start..end + more.len() });
        }
        let length = self.len() + more.len();
        let capacity = length.max((2 * self.len()).min(MAX_STRINGS));
        let mut slots = Vec::new();
        reserve(&mut slots, capacity)?;
        slots.extend(self.iter().chain(more.iter()).cloned().map(OnceLock::from));
        slots.resize_with(capacity, OnceLock::new);
        Ok(Self { slots: Arc::new(slots), range: 0..length })
    }
}

fn filled(slot: &OnceLock<Arc<str>>) -> &Arc<str> {
    slot.get().expect("a list's slots are filled")
}

fn reserve(slots: &mut Vec<OnceLock<Arc<str>>>, more: usize) -> Result<(), HostError> {
    let message = match slots.len() + more {
        length if length > MAX_STRINGS => format!("a list of strings holds at most {MAX_STRINGS} of them"),
        _ if slots.try_reserve(more).is_ok() => return Ok(()),
        length => format!("there is not enough memory for a list of {length} strings"),
    };
    Err(HostError::new(message).with_help("work on the text in parts"))
}

/// Makes a list an item at a time.
#[derive(Default)]
pub struct StringsBuilder(Vec<OnceLock<Arc<str>>>);

impl StringsBuilder {
    pub fn push(&mut self, item: Arc<str>) -> Result<(), HostError> {
        reserve(&mut self.0, 1)?;
        self.0.push(item.into());
        Ok(())
    }

    pub fn finish(self) -> Strings {
        Strings { range: 0..self.0.len(), slots: Arc::new(self.0) }
    }
}

impl PartialEq for Strings {
    fn eq(&self, other: &Self) -> bool {
        let is_same = Arc::ptr_eq(&self.slots, &other.slots) && self.range == other.range;
        is_same || self.len() == other.len() && self.iter().eq(other.iter())
    }
}

impl Eq for Strings {}

/// It takes constant time, however long the list is.
impl Hash for Strings {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.len(), self.iter().next()).hash(state);
    }
}

impl fmt::Debug for Strings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Strings {
        Strings::collect(text.split(' ')).unwrap()
    }

    #[test]
    fn two_extensions_of_one_list_do_not_meet() {
        let shared = list("a b c").extended(&list("d")).unwrap();
        let [first, second] = ["e", "f g"].map(|more| shared.extended(&list(more)).unwrap());
        assert_eq!([shared, first, second], ["a b c d", "a b c d e", "a b c d f g"].map(list));
    }

    #[test]
    fn a_growing_list_is_seldom_copied() {
        let (mut grown, mut copies) = (list("a"), 0);
        for _ in 0..10_000 {
            let next = grown.extended(&list("b")).unwrap();
            copies += usize::from(!Arc::ptr_eq(&next.slots, &grown.slots));
            grown = next;
        }
        assert_eq!((grown.len(), copies), (10_001, 14));
    }

    #[test]
    fn a_sliding_window_does_not_keep_its_past() {
        let slide = |window: Strings, _| window.extended(&list("x")).unwrap().slice(1..4);
        assert!((0..1000).fold(list("a b c"), slide).slots.len() <= 6);
    }
}
