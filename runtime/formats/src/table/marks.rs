//! Without `decimal=`, checks that the points and commas in a table's numbers cannot be thousands separators.

use super::layout::Layout;
use super::{Fault, cell};

const SAY_WHICH: &str = "say which is the decimal mark, with `decimal=\".\"` or `decimal=\",\"`; \
                         the other may then separate thousands";

/// The numbers with a point or a comma that have been read so far.
#[derive(Default)]
pub(super) struct Marks {
    points: Examples,
    commas: Examples,
}

#[derive(Default)]
struct Examples {
    /// The first number in which the mark could separate thousands, such as `1,234`.
    ambiguous: Option<Example>,
    /// The first in which it could not, such as `1,5`.
    decimal: Option<Example>,
}

struct Example {
    text: String,
    row: usize,
    column: usize,
}

impl Marks {
    /// `None` for a table whose marks are not in doubt.
    pub(super) fn to_check(layout: &Layout) -> Option<Self> {
        let notation = layout.table.notation;
        (notation.decimal.is_none() && notation.separator != b',').then(Self::default)
    }

    pub(super) fn note(&mut self, number: &str, row: usize, column: usize) {
        let examples = match number.bytes().find(|byte| matches!(byte, b'.' | b',')) {
            Some(b'.') => &mut self.points,
            Some(_) => &mut self.commas,
            None => return,
        };
        let example = if cell::may_be_grouped(number) { &mut examples.ambiguous } else { &mut examples.decimal };
        example.get_or_insert_with(|| Example { text: number.to_owned(), row, column });
    }

    pub(super) fn check(&self, layout: &Layout) -> Result<(), Fault> {
        let notation = layout.table.notation;
        for (mark, examples, others) in [(',', &self.commas, &self.points), ('.', &self.points, &self.commas)] {
            let Some(Example { text, row, column }) = &examples.ambiguous else { continue };
            // Beside tabs, a point is the decimal mark of most programs, and of `save`.
            let is_usual = mark == '.' && notation.separator == b'\t';
            // A column that is not read may show what the mark means too.
            let is_decimal =
                |cell: &str| cell.contains(mark) && notation.is_numeral(cell) && !cell::may_be_grouped(cell);
            let is_shown = || layout.table.rows_from(layout.start).any(|row| row.cells().any(is_decimal));
            let reason = match others.decimal.as_ref().or(others.ambiguous.as_ref()) {
                Some(other) => {
                    format!("the table has both `{text}` and `{}`, so one mark may separate thousands", other.text)
                }
                None if is_usual || examples.decimal.is_some() || is_shown() => continue,
                None => format!("the `{mark}` in `{text}` may be a decimal mark, or may separate thousands"),
            };
            return Err(layout.locate(Fault::new(reason, SAY_WHICH), *row, *column));
        }
        Ok(())
    }
}
