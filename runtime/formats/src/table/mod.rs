//! CSV and TSV files, as programs write them and as spreadsheets save them.
//!
//! Reading has four steps: decode the text, choose the `separator`, find the `layout` (the header, rows and columns),
//! and convert the cells to `numbers`. Where the text could be read in two ways, the error names the argument of `load`
//! that settles it.

mod cell;
mod header;
mod layout;
mod marks;
mod names;
mod numbers;
mod rows;
mod separator;

use std::io::{self, Write};

use tl_runtime::files::TableOptions;
use tl_runtime::value::{HostError, HostTensor, HostValue};

use self::cell::Notation;
use self::layout::Layout;
use self::rows::{Row, Rows};
use super::{Item, Source};

/// A table's text, and how to read it.
struct Table<'a> {
    text: &'a str,
    notation: Notation,
    options: &'a TableOptions,
}

/// An error in a table, which does not name the file yet.
struct Fault {
    reason: String,
    help: String,
}

/// `usual_separator` is the one that the file's name suggests.
pub(super) fn read(source: &Source, usual_separator: u8, options: &TableOptions) -> Result<Item, HostError> {
    let bytes = source.map()?;
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(source.error("it is a workbook or an archive, not text").with_help("save the sheet as CSV"));
    }
    let text = source.decode_lossily(&bytes, options.encoding)?;
    let read = separator::choose(&text, usual_separator, options.decimal)
        .and_then(|notation| numbers::read(&Layout::find(&Table { text: &text, notation, options })?));
    read.map_err(|Fault { reason, mut help }| {
        if text.contains('\0') {
            help += ". The file has zero bytes: if it is UTF-16, say `encoding=\"utf-16le\"`";
        }
        source.error(&reason).with_help(help)
    })
}

impl Table<'_> {
    fn rows(&self) -> Rows<'_> {
        Rows::new(self.text, self.notation.separator)
    }

    /// The rows from this number on that are not empty. They end at a fault, which the pass that reads the data reports.
    fn rows_from(&self, number: usize) -> impl Iterator<Item = Row> {
        self.rows().filled().map_while(Result::ok).filter(move |row| row.number >= number)
    }
}

impl Fault {
    fn new(reason: impl Into<String>, help: impl Into<String>) -> Self {
        Self { reason: reason.into(), help: help.into() }
    }

    /// `column` counts from 0.
    fn at(row: usize, column: usize, reason: impl AsRef<str>, help: &str) -> Self {
        Self::new(format!("row {row}, column {}: {}", column + 1, reason.as_ref()), help)
    }
}

/// Writes a 1-d tensor as one column.
pub(super) fn write(output: &mut impl Write, table: &HostTensor, separator: u8) -> io::Result<()> {
    let width = table.shape.get(1).copied().unwrap_or(1);
    for position in 0..table.element_count() {
        match table.element(position) {
            HostValue::Bool(value) => write!(output, "{}", u8::from(value))?,
            _ => output.write_all(table.exact_text(position).as_bytes())?,
        }
        output.write_all(&[if (position + 1).is_multiple_of(width) { b'\n' } else { separator }])?;
    }
    Ok(())
}
