//! Splits a table's text into rows and cells, with the `csv` crate.

use std::io::{Read, Take};
use std::ops::Index;

use csv::{Reader, ReaderBuilder, StringRecord};
use tl_runtime::value::MAX_ITEMS;

use super::Fault;

/// The crate copies each row, so without this limit one unclosed quote would copy a whole file.
pub(super) const MAX_ROW_BYTES: u64 = 128 << 20;

/// A row, whose cells are indexed without their quotes and the spaces around them. A blank line is not a row.
#[derive(Clone, Default)]
pub(super) struct Row {
    /// As a spreadsheet counts: from 1, blank lines included.
    pub number: usize,
    pub blank_lines_above: usize,
    pub has_quotes: bool,
    record: StringRecord,
}

pub(super) struct Rows<'a> {
    text: &'a str,
    separator: u8,
    reader: Reader<Take<&'a [u8]>>,
    number: usize,
}

impl<'a> Rows<'a> {
    pub(super) fn new(text: &'a str, separator: u8) -> Self {
        let input = text.as_bytes().take(MAX_ROW_BYTES);
        let reader = ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(input);
        Self { text, separator, reader, number: 0 }
    }

    /// Reads the next row into `row`, whose memory it reuses. Gives false at the end of the text.
    pub(super) fn read(&mut self, row: &mut Row) -> Result<bool, Fault> {
        let start = self.reader.position().byte() as usize;
        self.reader.get_mut().set_limit(MAX_ROW_BYTES);
        let outcome = self.reader.read_record(&mut row.record);
        let is_too_long = self.reader.get_ref().limit() == 0 || row.record.len() > MAX_ITEMS;
        // The text is valid and in memory, so the reader fails only where the limit has cut a character in two.
        let (Ok(has_row), false) = (outcome, is_too_long) else {
            let reason = format!("a row has at most {MAX_ITEMS} cells and {} MiB", MAX_ROW_BYTES >> 20);
            let help = "look for a quote that does not close; or save the table as .npy";
            return Err(Fault::new(format!("row {}: {reason}", self.number + 1), help));
        };
        if !has_row {
            return Ok(false);
        }
        let end = self.reader.position().byte() as usize;
        let written = self.text[start..end].trim_start_matches(['\r', '\n']);
        row.blank_lines_above = blank_lines_at_end(&self.text[..end - written.len()]);
        self.number += row.blank_lines_above + 1;
        row.number = self.number;
        row.has_quotes = written.contains('"');
        if row.has_quotes {
            row.check_quotes(written)?;
            row.unquote_after_spaces(written, self.separator);
        }
        Ok(true)
    }

    /// The rows that have a cell that is not empty.
    pub(super) fn filled(self) -> impl Iterator<Item = Result<Row, Fault>> {
        self.filter(|row| !row.as_ref().is_ok_and(Row::is_empty))
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row, Fault>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut row = Row::default();
        self.read(&mut row).map(|has_row| has_row.then_some(row)).transpose()
    }
}

/// The crate skips blank lines, so they are counted in the text before a row.
fn blank_lines_at_end(text: &str) -> usize {
    let lines = text.trim_end_matches(['\r', '\n']);
    let ends = &text[lines.len()..];
    let count = match ends.bytes().filter(|&byte| byte == b'\n').count() {
        0 => ends.len(),
        line_feeds => line_feeds,
    };
    count.saturating_sub(usize::from(!lines.is_empty()))
}

impl Row {
    pub(super) fn width(&self) -> usize {
        self.record.len()
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(trimmed)
    }

    /// A cell with the spaces around it.
    pub(super) fn untrimmed(&self, column: usize) -> &str {
        self.record.get(column).unwrap_or_default()
    }

    /// Whether spaces set its cells apart, as in `a, b`.
    pub(super) fn is_padded(&self) -> bool {
        !self.has_quotes && self.record.iter().any(|cell| trimmed(cell).len() != cell.len())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cells().all(str::is_empty)
    }

    pub(super) fn filled_count(&self) -> usize {
        self.cells().filter(|cell| !cell.is_empty()).count()
    }

    /// The position of the first cell that is not empty.
    pub(super) fn filled_start(&self) -> usize {
        self.cells().take_while(|cell| cell.is_empty()).count()
    }

    /// The position after the last cell that is not empty.
    pub(super) fn filled_end(&self) -> usize {
        (0..self.width()).rfind(|&column| !self[column].is_empty()).map_or(0, |last| last + 1)
    }

    /// Whether it starts with `# `, as the lines that NumPy writes above a table do.
    pub(super) fn is_comment(&self) -> bool {
        self.record.get(0).is_some_and(|cell| cell.starts_with("# ") || (cell == "#" && self.width() == 1))
    }

    /// The crate lets a stray quote swallow the rows below it. So a cell of several lines must be properly quoted.
    fn check_quotes(&self, mut written: &str) -> Result<(), Fault> {
        let cells = self.record.as_slice();
        if !cells.contains('\n') && !cells.contains('\r') {
            return Ok(());
        }
        for (column, cell) in self.record.iter().enumerate().filter(|(_, cell)| cell.contains(['\r', '\n'])) {
            let quoted = format!("\"{}", cell.trim_end_matches(' ').replace('"', "\"\""));
            let rest = written.split_once(&quoted).and_then(|(_, rest)| rest.trim_start_matches(' ').strip_prefix('"'));
            written = rest.ok_or_else(|| {
                let reason = "a quote opens here and does not close with the cell";
                Fault::at(self.number, column, reason, "close it, or take it out")
            })?;
        }
        Ok(())
    }

    /// The crate takes a quote after a space for text, and so splits the second cell of `1, "a, b"`. This rejoins it.
    fn unquote_after_spaces(&mut self, written: &str, separator: u8) {
        let opens = |cell: &str| !cell.starts_with('"') && trimmed(cell).starts_with('"');
        if !self.record.iter().any(opens) || !has_quote_after_space(written, separator) {
            return;
        }
        let pieces: Vec<&str> = self.record.iter().collect();
        let (mut record, mut rest) = (StringRecord::new(), &pieces[..]);
        while let [first, ..] = rest {
            let mut quotes = 0;
            let closes = |piece: &&str| {
                quotes += piece.matches('"').count();
                quotes % 2 == 0
            };
            let Some(last) = (if opens(first) { rest.iter().position(closes) } else { Some(0) }) else { break };
            let cell = rest[..=last].join(char::from(separator).encode_utf8(&mut [0]));
            match trimmed(&cell).strip_prefix('"').and_then(|cell| cell.strip_suffix('"')) {
                Some(inside) if opens(first) => record.push_field(&inside.replace("\"\"", "\"")),
                _ => record.push_field(&cell),
            }
            rest = &rest[last + 1..];
        }
        record.extend(rest);
        self.record = record;
    }
}

impl Index<usize> for Row {
    type Output = str;

    /// A cell past the end of the row is empty.
    fn index(&self, column: usize) -> &str {
        self.record.get(column).map_or("", trimmed)
    }
}

/// Whether a cell starts with spaces and then a quote. The same inside a quoted cell is only text.
fn has_quote_after_space(written: &str, separator: u8) -> bool {
    // Every other piece between quotes is outside them.
    let mut outside = written.split('"').step_by(2).enumerate();
    outside.any(|(position, text)| {
        let before = text.trim_end_matches(|c: char| c.is_whitespace() && c != char::from(separator));
        before.len() < text.len() && (before.ends_with(char::from(separator)) || position == 0 && before.is_empty())
    })
}

/// Without spaces, invisible marks and the end-of-file character of DOS.
pub(super) fn trimmed(cell: &str) -> &str {
    match cell.as_bytes() {
        [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => cell,
        _ => cell.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')),
    }
}
