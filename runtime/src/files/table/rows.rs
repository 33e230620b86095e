//! Splits a table's text into rows and cells.
//!
//! The `csv` crate would take an unclosed quote to run to the end of the file, and a quote after a space for text.

use super::Fault;
use crate::value::MAX_ITEMS;

/// A row that is not empty.
pub(super) struct Row<'a> {
    /// As a spreadsheet counts: from 1, empty rows included.
    pub number: usize,
    /// Without their quotes and the spaces around them. A quote inside is still doubled.
    pub cells: Vec<&'a str>,
}

#[derive(Clone)]
pub(super) struct Rows<'a> {
    rest: &'a str,
    separator: u8,
    number: usize,
    /// The last row's, which the next is likely to have too.
    width: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, separator: u8) -> Self {
        Self { rest: text, separator, number: 0, width: 0 }
    }

    fn row(&mut self) -> Result<Row<'a>, Fault> {
        self.number += 1;
        let mut cells = Vec::with_capacity(self.width);
        loop {
            let Some(cell) = self.cell().filter(|_| cells.len() < MAX_ITEMS) else {
                self.rest = "";
                let (reason, help) = match cells.len() {
                    MAX_ITEMS => ("a row cannot have this many cells", "save the table as .npy"),
                    _ => ("a quote opens here and does not close with the cell", "close it, or take it out"),
                };
                return Err(Fault::at(self.number, cells.len(), reason, help));
            };
            cells.push(cell);
            let end = self.rest.bytes().next();
            self.rest = self.rest.strip_prefix("\r\n").or(self.rest.get(1..)).unwrap_or_default();
            if end != Some(self.separator) {
                self.width = cells.len();
                return Ok(Row { number: self.number, cells });
            }
        }
    }

    /// Goes on to the next separator or line end outside quotes.
    fn cell(&mut self) -> Option<&'a str> {
        let (plain, rest) = self.split(self.rest);
        if !trimmed(plain).starts_with('"') {
            self.rest = rest;
            return Some(trimmed(plain));
        }
        let quoted = self.rest.split_once('"')?.1;
        let mut length = quoted.find('"')?;
        while quoted[length + 1..].starts_with('"') {
            length += 2 + quoted[length + 2..].find('"')?;
        }
        let (after, rest) = self.split(&quoted[length + 1..]);
        self.rest = rest;
        match trimmed(after) {
            "" => Some(trimmed(&quoted[..length])),
            // Text that only starts with a quotation, as in a title.
            _ => (length < plain.len()).then(|| trimmed(plain)),
        }
    }

    fn split(&self, text: &'a str) -> (&'a str, &'a str) {
        let end = text.bytes().position(|byte| byte == self.separator || byte == b'\n' || byte == b'\r');
        text.split_at(end.unwrap_or(text.len()))
    }
}

impl<'a> Iterator for Rows<'a> {
    type Item = Result<Row<'a>, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.rest.is_empty() {
            match self.row() {
                Ok(row) if row.used() == 0 => {}
                other => return Some(other),
            }
        }
        None
    }
}

impl Row<'_> {
    /// How many cells there are up to the last that is not empty.
    pub(super) fn used(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1)
    }
}

/// Without spaces, invisible marks and the end-of-file character of DOS.
fn trimmed(cell: &str) -> &str {
    cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}'))
}
