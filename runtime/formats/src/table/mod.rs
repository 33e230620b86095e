//! CSV and TSV files, as programs write them and as spreadsheets save them.
//!
//! Reading has four steps: decode the text, choose the `separator`, find the `layout` (the header, rows and columns),
//! and convert the cells to `numbers`, or to named `columns`. Where the text could be read in two ways, the error names the argument of `load`
//! that settles it.

mod cell;
mod columns;
mod header;
mod layout;
mod marks;
mod names;
mod numbers;
mod rows;
mod separator;
mod write;

use tl_runtime::files::{Column, Expected, Fields, TableOptions};
use tl_runtime::value::HostError;

use self::cell::Notation;
use self::layout::Layout;
use self::rows::{Row, Rows};
pub(super) use self::write::{check_width, first_row, unguarded, write, write_row};
use super::{Item, Items, Source, check_columns};

/// A table's text, and how to read it.
struct Table<'a> {
    text: &'a str,
    notation: Notation,
    options: &'a TableOptions,
    /// Whether any column is read as text.
    has_text: bool,
}

/// An error in a table, which does not name the file yet.
struct Fault {
    reason: String,
    help: String,
}

/// `usual_separator` is the one that the file's name suggests.
pub(super) fn read(source: &Source, usual_separator: u8, options: &TableOptions) -> Result<Item, HostError> {
    with_text(source, options, |text, _| {
        let notation = separator::choose(text, usual_separator, options.decimal)?;
        numbers::read(&Layout::find(&Table { text, notation, options, has_text: false })?)
    })
}

/// Reads the columns that `fields` name. The separator is the one that makes a header of those names.
pub(super) fn read_columns(
    source: &Source,
    usual_separator: u8,
    options: &TableOptions,
    fields: &Fields,
) -> Result<Items, HostError> {
    check_columns(source, fields, 1)?;
    if options.columns.is_some() || options.dtype.is_some() {
        let error = source.error("the record in `like` already names the columns and their dtypes");
        return Err(error.with_help("leave out `columns` and `dtype`"));
    }
    let columns = Some(fields.iter().map(|(name, _)| Column::Name(name.clone())).collect());
    let options = &TableOptions { columns, ..options.clone() };
    let has_text = fields.iter().any(|(_, expected)| matches!(expected, Expected::Plain(_)));
    with_text(source, options, |text, is_lossy| {
        let table =
            |separator| Table { text, notation: Notation { separator, decimal: options.decimal }, options, has_text };
        let named = [usual_separator, b',', b';', b'\t'].into_iter().map(table).find(Table::starts_with_names);
        let table = match named {
            Some(table) => table,
            None => table(separator::choose(text, usual_separator, options.decimal)?.separator),
        };
        columns::read(&Layout::find(&table)?, fields, is_lossy)
    })
}

/// `read` also learns whether any bytes could not be decoded.
fn with_text<T>(
    source: &Source,
    options: &TableOptions,
    read: impl FnOnce(&str, bool) -> Result<T, Fault>,
) -> Result<T, HostError> {
    let bytes = source.map()?;
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(source.error("it is a workbook or an archive, not text").with_help("save the sheet as CSV"));
    }
    let (text, is_lossy) = source.decode_lossily(&bytes, options.encoding)?;
    read(&text, is_lossy).map_err(|Fault { reason, mut help }| {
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
