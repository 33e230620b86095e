//! Tells a table's titles and header from its data. A row that could be data is never skipped: it is read, or refused.

use tl_runtime::value::excerpt;

use super::rows::Row;
use super::{Fault, Table, cell};

const SAY_WHICH: &str = "say `header=true` if this row names the columns, or `header=false` if it is data";

/// Where a table's data starts.
pub(super) struct Start {
    pub header: Option<Row>,
    /// The number of the first row that may be data.
    pub row: usize,
}

impl Start {
    pub(super) fn below(header: Row) -> Self {
        Self { row: header.number + 1, header: Some(header) }
    }

    fn at(row: &Row) -> Self {
        Self { header: None, row: row.number }
    }
}

/// The rows at the top of a table, as far as their cells tell what they are.
enum Top {
    /// A row with text over columns of numbers.
    Header(Row),
    /// The first row of data, and the title or comment above it if that is wide enough to be a header.
    Data { first: Row, title: Option<Row> },
}

impl Table<'_> {
    /// Finds the header by its cells and by `header=`, where `columns=` gives no names.
    pub(super) fn start(&self) -> Result<Start, Fault> {
        let (first, title) = match (self.top(&self.sample_row()?)?, self.options.header) {
            (Top::Header(header), Some(false)) => return Ok(Start::at(&header)),
            (Top::Header(header), _) => return Ok(Start::below(header)),
            (Top::Data { first, title }, _) => (first, title),
        };
        let is_named = title.as_ref().is_some_and(Row::is_comment);
        match self.options.header {
            Some(false) => Ok(Start::at(&first)),
            Some(true) => {
                Ok(Start::below(title.filter(|_| is_named || counting_cells(&first).is_none()).unwrap_or(first)))
            }
            None => {
                if !is_named {
                    self.check_is_data(&first)?;
                }
                Ok(Start { header: title, row: first.number })
            }
        }
    }

    /// A row that shows which columns hold numbers: the first that has a numeral, or else the last.
    fn sample_row(&self) -> Result<Row, Fault> {
        let mut last = None;
        for row in self.rows().filled() {
            let row = row?;
            if !row.is_comment() && row.cells().any(|cell| self.notation.is_numeral(cell)) {
                return Ok(row);
            }
            last = Some(row);
        }
        let last = last.ok_or_else(|| Fault::at(1, 0, "the table is empty", "a table needs a row of numbers"))?;
        if last.is_comment() || !last.cells().any(|cell| self.notation.is_value(cell)) {
            let column = last.filled_start();
            let reason = format!("{} is not a number, and no row has one", excerpt(&last[column]));
            let help = "a table needs plain numbers, between commas, semicolons or tabs";
            return Err(Fault::at(last.number, column, reason, help));
        }
        Ok(last)
    }

    fn top(&self, sample: &Row) -> Result<Top, Fault> {
        let (is_wide, sample_end) = (sample.filled_count() > 1, sample.filled_end());
        // `first` is the first row that may be data. A lone label turns out to be a title if a header follows it.
        let (mut title, mut first) = (None::<Row>, None::<Row>);
        for row in self.rows().filled() {
            let row = row?;
            if row.number == sample.number {
                break;
            }
            let fits = row.width() >= sample_end && row.filled_end() <= sample.width();
            let has_names = fits && self.has_names(&row, sample);
            let is_lone = row.filled_count() == 1 && !(row.width() == 2 && row[0].is_empty());
            if first.is_some() && !has_names && !is_lone {
                break;
            } else if row.is_comment() || (is_lone && !fits) || row[0].starts_with("sep=") {
                title = (fits && row.is_comment()).then_some(row);
            } else if !fits {
                // Unless a header follows, this is one, and its width is an error.
                title = Some(row);
            } else if !has_names {
                first.get_or_insert(row);
                if !is_lone {
                    break;
                }
            } else if !is_lone {
                return Ok(Top::Header(row));
            } else if is_wide || (first.is_none() && self.may_follow(title.as_ref(), &row)) {
                (title, first) = (Some(row), None);
            } else {
                first.get_or_insert(row);
                break;
            }
        }
        Ok(match title {
            Some(name) if !name.is_comment() && (!is_wide || name.filled_count() > 1) => Top::Header(name),
            title => Top::Data { first: first.unwrap_or_else(|| sample.clone()), title },
        })
    }

    /// Whether `row` has text where `sample` has a value, or is the `,a,b` that pandas writes over its index.
    fn has_names(&self, row: &Row, sample: &Row) -> bool {
        let is_text = |cell: &str| self.notation.is_text(cell);
        let is_over_index = row[0].is_empty() && !sample[0].is_empty() && row.cells().skip(1).all(is_text);
        is_over_index
            || row.cells().zip(sample.cells()).any(|(cell, below)| is_text(cell) && self.notation.is_value(below))
    }

    /// Whether text in a table of one column is its name. Right below another such row, it is a cell of that column.
    fn may_follow(&self, title: Option<&Row>, row: &Row) -> bool {
        title.is_none_or(|title| {
            let is_set_apart = row.number > title.number + 1 && self.options.missing.is_none();
            title.is_comment() || title.filled_count() > 1 || is_set_apart
        })
    }

    /// Refuses a first row that could as well be a header or a title.
    fn check_is_data(&self, first: &Row) -> Result<(), Fault> {
        if !first.cells().any(|cell| self.notation.is_value(cell)) {
            let column = first.filled_start();
            let reason = format!("{} may be a title or a name, or start a row of data", excerpt(&first[column]));
            return Err(Fault::at(first.number, column, reason, SAY_WHICH));
        }
        let Some(start) = counting_cells(first) else { return Ok(()) };
        let is_fraction = |cell: &str| self.notation.is_numeral(cell) && !cell::is_integer(cell);
        let (end, below) = (first.filled_end(), || self.rows_from(first.number + 1));
        // pandas writes `,0,1` over its index and its columns.
        let has_index =
            start == 1 && first[0].is_empty() && &first[1] == "0" && below().take(1).any(|row| &row[0] == "0");
        if !has_index && !below().any(|row| row.cells().take(end).skip(start).any(is_fraction)) {
            return Ok(());
        }
        let shown: Vec<&str> = first.cells().take(end).skip(start).take(3).collect();
        let rest = if end - start > shown.len() { ", ..." } else { "" };
        let reason = format!("`{}{rest}` may be the names of the columns, or data", shown.join(", "));
        Err(Fault::at(first.number, start, reason, SAY_WHICH))
    }
}

/// Where the integers start, if `row` is labels and then integers that count up: `0,1,2`, or `city,1990,2000`.
fn counting_cells(row: &Row) -> Option<usize> {
    let start = row.cells().position(cell::is_integer)?;
    if row.cells().take(start).any(|label| label.parse::<f64>().is_ok()) {
        return None;
    }
    let numbers = row.cells().take(row.filled_end()).skip(start).map(|cell| cell.parse::<u32>().ok());
    let numbers: Vec<u32> = numbers.collect::<Option<_>>()?;
    let steps: Vec<u32> = numbers.windows(2).map(|pair| pair[1].checked_sub(pair[0])).collect::<Option<_>>()?;
    let are_years = numbers.iter().all(|number| (1800..=2200).contains(number));
    let counts = match steps[..] {
        // A label and one integer are a usual row of data.
        [] => (numbers[0] == 0 || are_years) && row.filled_count() == 1,
        [step] if !are_years => step == 1,
        _ => !steps.contains(&0) && (are_years || steps.iter().all(|step| *step == steps[0])),
    };
    counts.then_some(start)
}
