//! Finds the columns that `columns=` names, and with them the header.

use std::collections::HashMap;

use tl_runtime::files::Column;

use super::rows::Row;
use super::{Fault, Table, cell, unguarded};
use crate::rows::listed;

/// For each name that is asked for, in its normal form, the columns of one row that have it.
type Matches = HashMap<String, Vec<usize>>;

impl Table<'_> {
    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.options.columns.iter().flatten().filter_map(|column| match column {
            Column::Name(name) => Some(&**name),
            Column::Position(_) => None,
        })
    }

    /// The first row that has all the names.
    pub(super) fn named_header(&self) -> Result<Row, Fault> {
        if self.options.header == Some(false) {
            let help = "leave out `header=false`, or pick the columns by position, as in `columns=[0, 2]`";
            return Err(Fault::new("a table without a header has no names", help));
        }
        let (name_count, mut above) = (self.no_matches().len(), None::<Row>);
        for row in self.rows().filled() {
            let row = row?;
            if row.width() >= name_count && self.matches(&row).values().all(|columns| !columns.is_empty()) {
                above.map_or(Ok(()), |above| self.check_is_title(&above, &row))?;
                return Ok(row);
            }
            above = Some(row);
        }
        Err(self.unknown_name()?)
    }

    /// Whether one of the first rows has all the names.
    pub(super) fn starts_with_names(&self) -> bool {
        const MAX_TITLE_ROWS: usize = 200;
        self.rows_from(0).take(MAX_TITLE_ROWS).any(|row| self.matches(&row).values().all(|columns| !columns.is_empty()))
    }

    /// The position of each of [`Self::names`] in `header`.
    pub(super) fn named_positions(&self, header: &Row) -> Result<Vec<usize>, Fault> {
        let matches = self.matches(header);
        let position = |name: &str| match matches[&normalized(name)][..] {
            ref alike
                if let Some(column) = only(alike.iter().filter(|&&at| unguarded(header.untrimmed(at)) == name)) =>
            {
                Ok(*column)
            }
            [first, second, ..] => {
                let reason = format!("columns {} and {} are both named `{name}`", first + 1, second + 1);
                Err(Fault::new(reason, format!("pick one by its position from 0, as in `columns=[{first}]`")))
            }
            [column] => Ok(column),
            [] => unreachable!("the header is a row that has every name"),
        };
        self.names().map(position).collect()
    }

    fn no_matches(&self) -> Matches {
        self.names().map(|name| (normalized(name), Vec::new())).collect()
    }

    fn matches(&self, row: &Row) -> Matches {
        let mut matches = self.no_matches();
        let after_hash = row.is_comment().then(|| (0, row[0].trim_start_matches('#')));
        for (column, cell) in row.cells().enumerate().chain(after_hash) {
            if let Some(columns) = matches.get_mut(&normalized(cell)) {
                columns.push(column);
            }
        }
        matches
    }

    /// Refuses to skip the row right above the header if it has its numbers where the data has them.
    fn check_is_title(&self, above: &Row, header: &Row) -> Result<(), Fault> {
        let numerals = |row: &Row| Vec::from_iter(row.cells().map(|cell| self.notation.is_numeral(cell)));
        let below = self.rows_from(header.number + 1).next().map(|row| numerals(&row));
        let is_data = below.is_some_and(|below| below.contains(&true) && below == numerals(above));
        if !is_data || above.is_comment() || above.number + 1 < header.number {
            return Ok(());
        }
        let reason = format!("this row looks like data, but is above the names in row {}", header.number);
        let help = "move the names to the top; or, if the rows above them are notes, put an empty row between";
        Err(Fault::at(above.number, above.filled_start(), reason, help))
    }

    /// The error for names that no row has. It lists the names in the row that looks like the header.
    fn unknown_name(&self) -> Result<Fault, Fault> {
        let first_row = self.rows().filled().next().transpose()?;
        let header = match self.start() {
            Ok(start) => start.header,
            Err(fault) => Some(first_row.ok_or(fault)?),
        };
        let Some(header) = header else {
            let name = self.names().next().unwrap_or_default();
            let help = "pick the columns by position, as in `columns=[0, 2]`";
            return Ok(Fault::new(format!("it has no header, so no column is named `{name}`"), help));
        };
        let matches = self.matches(&header);
        let name = self.names().find(|name| matches[&normalized(name)].is_empty()).unwrap_or_default();
        let names = listed(header.cells().take(header.filled_end()));
        let mut help = format!("the header is row {}: {names}", header.number);
        if header.cells().any(|cell| cell.contains(char::REPLACEMENT_CHARACTER)) {
            help += ". Some of it could not be decoded: say what it is in, as in `encoding=\"windows-1252\"`";
        }
        Ok(Fault::new(format!("no column is named `{name}`"), help))
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}

/// Names are compared without regard to case, quotes and the amount of space.
fn normalized(name: &str) -> String {
    cell::unquoted(unguarded(name)).to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
}
