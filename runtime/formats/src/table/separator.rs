//! Chooses what separates a table's cells: commas, semicolons or tabs.

use tl_runtime::files::DecimalMark;
use tl_runtime::value::excerpt;

use super::Fault;
use super::cell::{self, Notation};
use super::rows::{Row, Rows};

/// How many rows the choice looks at, if they have any numbers.
const SAMPLE_ROWS: usize = 200;

/// How well a separator suits a table. The fields are compared in order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Score {
    /// A separator that splits no row is chosen only if the file's name suggests it.
    is_candidate: bool,
    /// How much of the text it turns into numbers.
    number_bytes: usize,
    has_one_width: bool,
    is_usual: bool,
    separator: u8,
}

/// `usual` is the separator that the file's name suggests.
pub(super) fn choose(text: &str, usual: u8, decimal: Option<DecimalMark>) -> Result<Notation, Fault> {
    let best = |row_count: usize| {
        let score = |separator| score(text, Notation { separator, decimal }, usual, row_count);
        score(b',').max(score(b';')).max(score(b'\t'))
    };
    let best = Some(best(SAMPLE_ROWS)).filter(|best| best.number_bytes > 0).unwrap_or_else(|| best(usize::MAX));
    // A table of one column shows no separator, so any but the comma reads it.
    let one_column = Notation { separator: b';', decimal };
    if best.separator == b',' && text.contains(',') && is_one_column(text, one_column, best.has_one_width)? {
        return Ok(one_column);
    }
    Ok(Notation { separator: best.separator, decimal })
}

fn score(text: &str, notation: Notation, usual: u8, row_count: usize) -> Score {
    let is_unsplit = |cell: &str| cell.contains([';', '\t']) && cell::resembles_number(cell);
    let (mut number_bytes, mut narrowest, mut widest) = (0, usize::MAX, 0);
    for row in Rows::new(text, notation.separator).filled().map_while(Result::ok).take(row_count) {
        let length: usize = row.cells().filter(|cell| notation.number(cell).is_some()).map(str::len).sum();
        if length > 0 && !row.cells().any(is_unsplit) {
            number_bytes += length;
            (narrowest, widest) = (narrowest.min(row.width()), widest.max(row.width()));
        }
    }
    let (separator, is_usual) = (notation.separator, notation.separator == usual);
    Score {
        is_candidate: is_usual || widest > 1,
        number_bytes,
        has_one_width: narrowest >= widest,
        is_usual,
        separator,
    }
}

/// Whether each row is one number such as `1,5`, and not two. `has_one_width` is what splitting at commas gives.
fn is_one_column(text: &str, notation: Notation, has_one_width: bool) -> Result<bool, Fault> {
    let (mut has_name, mut has_values, mut with_comma) = (false, false, None::<Row>);
    for row in Rows::new(text, notation.separator).filled() {
        let Ok(row) = row else { return Ok(false) };
        let cell = &row[0];
        if row.width() == 1 && (notation.number(cell).is_some() || cell::is_missing(cell)) {
            has_values = true;
            if cell.contains(',') && with_comma.is_none() {
                with_comma = Some(row);
            }
        } else if has_values {
            return Ok(false);
        } else {
            has_name = !cell.contains(',') && !row.is_comment();
            if cell.contains(',') && cell::resembles_number(cell) {
                return Ok(false);
            }
        }
    }
    let Some(row) = with_comma else { return Ok(false) };
    match notation.decimal {
        None if has_name && has_one_width => {
            let reason = format!("the comma in {} may or may not be a decimal comma", excerpt(&row[0]));
            Err(Fault::at(row.number, 0, reason, "say `decimal=\",\"` if it is one, or `decimal=\".\"` if it is not"))
        }
        None => Ok(has_name),
        Some(DecimalMark::Point) => Ok(has_name || !has_one_width),
        Some(DecimalMark::Comma) => Ok(has_name || starts_with_number(text, notation)),
    }
}

fn starts_with_number(text: &str, notation: Notation) -> bool {
    let first = Rows::new(text, notation.separator).filled().map_while(Result::ok).find(|row| !row.is_comment());
    first.is_some_and(|row| notation.is_value(&row[0]))
}
