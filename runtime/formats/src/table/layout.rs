//! The rows and columns of a table that hold its data, whatever type their cells are then read as.

use std::ops::Range;

use tl_runtime::files::Column;
use tl_runtime::value::excerpt;

use super::header::Start;
use super::rows::Row;
use super::{Fault, Table};

pub(super) struct Layout<'a> {
    pub table: &'a Table<'a>,
    pub header: Option<Row>,
    /// The number of the first row that may be data.
    pub start: usize,
    /// The positions of the columns to read, in the order that was asked for.
    pub columns: Vec<usize>,
    /// Every row has at least this many cells, and any after them are empty.
    width: usize,
    /// The header or else the first row of data, which errors compare a row's width with.
    first: Row,
}

impl<'a> Layout<'a> {
    pub(super) fn find(table: &'a Table<'a>) -> Result<Self, Fault> {
        let is_named = table.names().next().is_some();
        let Start { header, row: start } =
            if is_named { Start::below(table.named_header()?) } else { table.start()? };
        let first = header.clone().or_else(|| table.rows_from(start).next()).unwrap_or_default();
        let extent = extent(table, &first, start, header.is_some());
        let named = match &header {
            Some(header) if is_named => table.named_positions(header)?,
            _ => Vec::new(),
        };
        let (mut named, width) = (named.into_iter(), extent.end);
        let position = |column: &Column| match *column {
            Column::Name(_) => Ok(named.next().expect("each name has a position")),
            Column::Position(position) => position_within(position, width),
        };
        let columns = match &table.options.columns {
            Some(columns) => columns.iter().map(position).collect::<Result<_, _>>()?,
            None => extent.collect(),
        };
        Ok(Self { table, header, start, columns, width, first })
    }

    /// Calls `visit` for each row of data, and gives the last that is not empty.
    ///
    /// With `missing=`, empty rows are data, except those at the end, with which spreadsheets pad a table.
    pub(super) fn for_each_row(&self, mut visit: impl FnMut(&Row) -> Result<(), Fault>) -> Result<Row, Fault> {
        let keeps_empty_rows = self.table.options.missing.is_some();
        let (mut rows, mut row, mut last) = (self.table.rows(), Row::default(), Row::default());
        let (mut empty, mut empty_rows) = (Row::default(), 0);
        while rows.read(&mut row)? {
            if row.number < self.start {
                continue;
            }
            // A spreadsheet saves the empty cell of a single column as a blank line, and pandas as `""`.
            if self.width == 1 && last.number > 0 {
                empty_rows += row.blank_lines_above;
            }
            // Quotes show that an empty row is meant.
            let is_meant = row.has_quotes && (self.table.has_text || keeps_empty_rows && self.width == 1);
            if row.is_empty() && !is_meant {
                empty_rows += usize::from(row.width() >= self.width);
                continue;
            }
            if keeps_empty_rows {
                for distance in (1..=empty_rows).rev() {
                    empty.number = row.number - distance;
                    visit(&empty)?;
                }
            }
            empty_rows = 0;
            self.check_width(&row)?;
            visit(&row)?;
            std::mem::swap(&mut row, &mut last);
        }
        Ok(last)
    }

    fn check_width(&self, row: &Row) -> Result<(), Fault> {
        if row.width() == self.width || (row.width() > self.width && row.filled_end() <= self.first.width()) {
            return Ok(());
        }
        let (width, other) = (row.width(), self.first.width());
        let cells = if width == 1 { "cell" } else { "cells" };
        let reason = format!("this row has {width} {cells}, but row {} has {other}", self.first.number);
        let help = "give each row the same columns, with no notes beside or below them; \
                    between commas, numbers need decimal points";
        Err(Fault::at(row.number, width.min(other), reason, help))
    }

    /// Adds the place of a cell to a fault in it.
    pub(super) fn locate(&self, fault: Fault, row: usize, column: usize) -> Fault {
        let name = self.header.as_ref().map(|header| &header[column]).filter(|name| !name.is_empty());
        let name = name.map(|name| format!(" ({})", excerpt(name))).unwrap_or_default();
        Fault { reason: format!("row {row}, column {}{name}: {}", column + 1, fault.reason), ..fault }
    }
}

/// All of a table's columns but the empty, unnamed ones at its sides.
fn extent(table: &Table, first: &Row, start: usize, has_header: bool) -> Range<usize> {
    let mut filled = first.filled_start()..first.filled_end();
    if filled == (0..first.width()) {
        return filled;
    }
    let mut narrowest = first.width();
    for row in table.rows_from(start) {
        filled = filled.start.min(row.filled_start())..filled.end.max(row.filled_end().min(first.width()));
        narrowest = narrowest.min(row.width());
    }
    // With no names to go by, an empty column may be one whose values are all missing.
    if table.options.missing.is_some() && !has_header { 0..narrowest.max(filled.end) } else { filled }
}

/// A negative position counts from the last column.
fn position_within(position: i64, width: usize) -> Result<usize, Fault> {
    let from_start = if position < 0 { position + width as i64 } else { position };
    usize::try_from(from_start).ok().filter(|column| *column < width).ok_or_else(|| {
        let help = format!("positions count from 0, so its last column is {}", width.saturating_sub(1));
        Fault::new(format!("it has no column at position {position}"), help)
    })
}
