//! Positions by character in UTF-8 text.

use std::sync::Arc;

/// An index has the byte offset of one character in this many.
const STRIDE: usize = 64;
/// A shorter string is walked from its start each time.
const MIN_INDEXED_BYTES: usize = 256;
const MAX_INDEXES: usize = 8;

/// The indexes of the long strings that were used last, latest first. With them, a loop that takes many parts of one
/// text does not count its characters each time.
#[derive(Default)]
pub struct Indexes(Vec<Index>);

struct Index {
    text: Arc<str>,
    length: usize,
    offsets: Vec<usize>,
}

pub struct Characters<'a> {
    pub text: &'a str,
    pub length: usize,
    offsets: &'a [usize],
}

impl Indexes {
    pub fn of<'a>(&'a mut self, text: &'a Arc<str>) -> Characters<'a> {
        if text.len() < MIN_INDEXED_BYTES {
            return Characters { text, length: text.chars().count(), offsets: &[] };
        }
        match self.0.iter().position(|index| Arc::ptr_eq(&index.text, text)) {
            Some(position) => self.0[..=position].rotate_right(1),
            None => {
                // A string that only its index holds cannot be asked for again.
                self.0.retain(|index| Arc::strong_count(&index.text) > 1);
                self.0.truncate(MAX_INDEXES - 1);
                self.0.insert(0, Index::new(text.clone()));
            }
        }
        Characters { text, length: self.0[0].length, offsets: &self.0[0].offsets }
    }
}

impl Index {
    fn new(text: Arc<str>) -> Self {
        let length = text.chars().count();
        let indexed = if length == text.len() { "" } else { &*text };
        let offsets = indexed.char_indices().step_by(STRIDE).map(|(offset, _)| offset).collect();
        Self { text, length, offsets }
    }
}

impl<'a> Characters<'a> {
    /// The characters from `start` up to `end`. Neither is past the length.
    pub fn between(&self, start: usize, end: usize) -> &'a str {
        &self.text[self.offset(start)..self.offset(end)]
    }

    fn offset(&self, position: usize) -> usize {
        if self.length == self.text.len() {
            return position;
        }
        if position == self.length {
            return self.text.len();
        }
        let (base, rest) = self.offsets.get(position / STRIDE).map_or((0, position), |&base| (base, position % STRIDE));
        base + self.text[base..].chars().take(rest).map(char::len_utf8).sum::<usize>()
    }
}
