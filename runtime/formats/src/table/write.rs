//! Writes tables, so that `load` gives the same cells back and no spreadsheet takes a text for a formula.

use std::io::{self, Read, Write};

use csv::ReaderBuilder;
use tl_runtime::value::{HostTensor, HostValue, Tree};

use super::rows::{MAX_ROW_BYTES, trimmed};
use crate::save::refusal;

const GUARD: char = '\'';

/// Writes a 1-d tensor as one column.
pub(crate) fn write(output: &mut impl Write, table: &HostTensor, separator: u8) -> io::Result<()> {
    for position in 0..table.element_count() {
        match table.element(position) {
            HostValue::Bool(value) => write!(output, "{}", u8::from(value))?,
            _ => output.write_all(table.exact_text(position).as_bytes())?,
        }
        output.write_all(&[if (position + 1).is_multiple_of(width(table)) { b'\n' } else { separator }])?;
    }
    Ok(())
}

fn width(table: &HostTensor) -> usize {
    table.shape.get(1).copied().unwrap_or(1)
}

/// Each cell is a number, a 0-d tensor, a string or `none`.
pub(crate) fn write_row(
    output: &mut impl Write,
    cells: impl Iterator<Item = Tree<HostValue>>,
    separator: u8,
) -> io::Result<()> {
    for (column, cell) in cells.enumerate() {
        output.write_all(&[separator][..column.min(1)])?;
        match cell {
            Tree::Leaf(HostValue::Str(text)) => write_text(output, &text, column == 0)?,
            Tree::Leaf(HostValue::Tensor(tensor)) => output.write_all(tensor.exact_text(0).as_bytes())?,
            Tree::Leaf(number) => write!(output, "{number}")?,
            _ => write_text(output, "", column == 0)?,
        }
    }
    output.write_all(b"\n")
}

/// Quotes keep the spaces at a text's ends, and keep a row that starts with an empty cell from looking blank. A text
/// with any of the separators gets them too, since a spreadsheet may split at another one than the file uses.
fn write_text(output: &mut impl Write, text: &str, is_first: bool) -> io::Result<()> {
    let guard = if is_formula(text) { "'" } else { "" };
    let has_marks = text.contains(['"', ',', ';', '\t', '\r', '\n']);
    if has_marks || trimmed(text).len() != text.len() || is_first && text.is_empty() {
        write!(output, "\"{guard}{}\"", text.replace('"', "\"\""))
    } else {
        write!(output, "{guard}{text}")
    }
}

fn is_formula(text: &str) -> bool {
    text.trim_start_matches(GUARD).starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// A cell's text without the apostrophe that keeps it from being a formula.
pub(crate) fn unguarded(cell: &str) -> &str {
    cell.strip_prefix(GUARD).filter(|text| is_formula(text)).unwrap_or(cell)
}

/// The cells of the first row of a table that is to be added to.
pub(crate) fn first_row(table: impl Read, separator: u8) -> io::Result<Option<Vec<String>>> {
    let mut reader =
        ReaderBuilder::new().delimiter(separator).has_headers(false).from_reader(table.take(MAX_ROW_BYTES));
    let row = reader.byte_records().next().transpose()?;
    Ok(row.map(|row| row.iter().map(|cell| String::from_utf8_lossy(cell).into_owned()).collect()))
}

/// Fails unless the rows of `added` are as wide as those of the table that it is to be added to.
pub(crate) fn check_width(table: impl Read, added: &HostTensor, separator: u8) -> io::Result<()> {
    first_row(table, separator)?.filter(|row| row.len() != width(added)).map_or(Ok(()), |row| {
        let reason = format!("it has {} columns, not {}", row.len(), width(added));
        Err(refusal(reason, "a 1-d tensor is one column, and `x[none]` makes it one row"))
    })
}
