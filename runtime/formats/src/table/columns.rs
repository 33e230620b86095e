//! Reads a table's named columns, each as the numbers or the text that `like=` asks for.

use tl_runtime::files::{Expected, Fields};
use tl_runtime::value::{HostValue, StringsBuilder};

use super::layout::Layout;
use super::marks::Marks;
use super::numbers::{Numbers, check_for_totals};
use super::rows::Row;
use super::{Fault, unguarded};
use crate::{Item, Items};

enum Cells {
    Text(StringsBuilder),
    Numbers(Numbers),
}

/// `fields` are in the order of the layout's columns. If `is_lossy`, some of the file's bytes could not be decoded.
pub(super) fn read(layout: &Layout, fields: &Fields, is_lossy: bool) -> Result<Items, Fault> {
    let cells = |(_, expected): &(_, Expected)| match expected {
        Expected::Tensor(dtype, _) => Cells::Numbers(Numbers::new(Some(*dtype))),
        Expected::Plain(_) => Cells::Text(StringsBuilder::default()),
    };
    let (mut columns, mut height, mut marks) = (Vec::from_iter(fields.iter().map(cells)), 0, Marks::to_check(layout));
    // Spaces around a text are a part of it, unless the header shows that the table is padded with them.
    let is_padded = layout.header.as_ref().is_some_and(Row::is_padded);
    let last = layout.for_each_row(|row| {
        for (cells, &column) in columns.iter_mut().zip(&layout.columns) {
            match cells {
                Cells::Numbers(numbers) => numbers.add(layout, &mut marks, (row, column), height)?,
                Cells::Text(texts) => {
                    let text = if is_padded { &row[column] } else { row.untrimmed(column) };
                    add_text(texts, text, is_lossy).map_err(|fault| layout.locate(fault, row.number, column))?;
                }
            }
        }
        height += 1;
        Ok(())
    })?;
    marks.map_or(Ok(()), |marks| marks.check(layout))?;
    // A row of totals cannot pass unseen if its label is loaded.
    let mut texts = columns.iter().zip(&layout.columns).filter(|(cells, _)| matches!(cells, Cells::Text(_)));
    if !texts.any(|(_, &column)| super::cell::says_total(&last[column])) {
        check_for_totals(layout, &last)?;
    }
    let item = |cells| match cells {
        Cells::Text(texts) => Item::Plain(HostValue::Strings(texts.finish())),
        Cells::Numbers(numbers) => numbers.finish(vec![height]),
    };
    Ok(fields.iter().map(|(name, _)| name.clone()).zip(columns.into_iter().map(item)).collect())
}

fn add_text(texts: &mut StringsBuilder, text: &str, is_lossy: bool) -> Result<(), Fault> {
    if is_lossy && text.contains(char::REPLACEMENT_CHARACTER) {
        let help = "say what the file is in, as in `encoding=\"windows-1252\"`, or save it as UTF-8";
        return Err(Fault::new("its text cannot be decoded", help));
    }
    texts.push(unguarded(text).into()).map_err(|error| Fault::new(error.message, error.help.unwrap_or_default()))
}
