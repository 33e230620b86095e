//! JSON Lines: a table with an object on each line.

use std::collections::HashMap;

use jiter::Peek;
use tl_runtime::files::{Expected, Extent, Fields, Json, decode_text, split_lines};
use tl_runtime::value::{Constant, HostError, HostValue, StringsBuilder};

use super::typed::{TensorBuilder, not_a};
use super::{Fault, Parser};
use crate::{Item, Items, Source, check_columns};

struct Column<'a> {
    name: &'a str,
    cells: Cells,
    /// What the current row has for it.
    value: Option<Json>,
    is_in_any_row: bool,
}

enum Cells {
    Text(StringsBuilder),
    /// With the expected sizes.
    Numbers(TensorBuilder, Vec<Option<usize>>),
}

/// For each key of a row, the columns that are its value, or are at some path inside that.
type Readers<'a> = HashMap<&'a str, Vec<(usize, Option<&'a str>)>>;

pub(crate) fn read_lines(source: &Source, fields: &Fields, missing: Option<&Constant>) -> Result<Items, HostError> {
    check_columns(source, fields, usize::MAX)?;
    let bytes = source.map()?;
    let text = decode_text(&bytes).map_err(|reason| source.not_text(&reason))?;
    let mut columns = Vec::from_iter(fields.iter().map(|(name, expected)| Column::new(name, expected, missing)));
    let (readers, mut height) = (readers(fields), 0);
    // Files that were joined with `cat` may each start with a byte-order mark.
    let lines = (1..).zip(split_lines(&text).map(|line| line.trim_start_matches('\u{feff}')));
    for (number, line) in lines.filter(|(_, line)| !line.trim().is_empty()) {
        let mut parser = Parser::new(line.as_bytes());
        read_row(&mut parser, &readers, &mut columns).map_err(|fault| {
            let (reason, index, help) = parser.explain(fault, line.as_bytes());
            let help = help.unwrap_or_else(|| "each line of a .jsonl file is one whole JSON object".to_owned());
            source.error(&format!("row {number}, column {}: {reason}", index + 1)).with_help(help)
        })?;
        for column in &mut columns {
            column.end_row().map_err(|(reason, help)| {
                source.error(&format!("row {number}: `{}` {reason}", column.name)).with_help(help)
            })?;
        }
        height += 1;
    }
    if let Some(absent) = columns.iter().find(|column| height > 0 && !column.is_in_any_row) {
        let error = source.error(&format!("no row has the key `{}`", absent.name));
        return Err(error.with_help("the keys in `like` must be spelt as the file spells them"));
    }
    Ok(columns.into_iter().map(|column| (column.name.into(), column.finish(height))).collect())
}

fn readers(fields: &Fields) -> Readers<'_> {
    let mut readers = Readers::new();
    for (position, (name, _)) in fields.iter().enumerate() {
        readers.entry(name).or_default().push((position, None));
        for (dot, _) in name.match_indices('.') {
            readers.entry(&name[..dot]).or_default().push((position, Some(&name[dot + 1..])));
        }
    }
    readers
}

/// Skips the values that no column needs without building them.
fn read_row(parser: &mut Parser, readers: &Readers, columns: &mut [Column]) -> Result<(), Fault> {
    if parser.tokens.peek()? != Peek::Object {
        return Err(Fault::Refused("this is not an object".to_owned()));
    }
    let mut next = parser.tokens.known_object()?.map(|key| readers.get(key));
    while let Some(readers_of_key) = next {
        if let Some(readers_of_key) = readers_of_key {
            let value = parser.value(1)?;
            for &(position, path) in readers_of_key {
                let (column, part) = (&mut columns[position], path.map_or(Some(&value), |path| value.part_at(path)));
                if part.is_some_and(|part| column.value.replace(part.clone()).is_some()) {
                    return Err(Fault::Refused(format!("the name `{}` is repeated", column.name)));
                }
            }
        } else {
            parser.tokens.next_skip()?;
        }
        next = parser.tokens.next_key()?.map(|key| readers.get(key));
    }
    parser.finish()
}

impl<'a> Column<'a> {
    fn new(name: &'a str, expected: &Expected, missing: Option<&Constant>) -> Self {
        let cells = match expected {
            Expected::Plain(_) => Cells::Text(StringsBuilder::default()),
            Expected::Tensor(dtype, extents) => {
                let fixed = |extent: &Extent| if let Extent::Fixed(size) = extent { Some(*size) } else { None };
                Cells::Numbers(TensorBuilder::new(*dtype, extents.len(), missing), extents.iter().map(fixed).collect())
            }
        };
        Self { name, cells, value: None, is_in_any_row: false }
    }

    /// Takes the row's value, which is missing if it is absent or `null`. The error is a phrase, and a remedy.
    fn end_row(&mut self) -> Result<(), (String, &'static str)> {
        const MEND: &str = "mend the row, or give the column another type in `like`";
        self.is_in_any_row |= self.value.is_some();
        match (&mut self.cells, self.value.take().unwrap_or(Json::None)) {
            (Cells::Text(texts), Json::Leaf(Constant::Str(text))) => texts.push(text).map_err(|it| (it.message, MEND)),
            (Cells::Text(texts), Json::None) => texts.push("".into()).map_err(|it| (it.message, MEND)),
            (Cells::Text(_), other) => Err((format!("has {}", not_a("string", &other)), MEND)),
            (Cells::Numbers(tensor, _), Json::None) => tensor.add(&Json::None, 1).map_err(|_| {
                ("is missing".to_owned(), "say what stands for a missing number, as in `missing=nan` or `missing=0`")
            }),
            (Cells::Numbers(tensor, _), value) => tensor.add(&value, 1).map_err(|reason| (reason, MEND)),
        }
    }

    fn finish(self, height: usize) -> Item {
        match self.cells {
            Cells::Text(texts) => Item::Plain(HostValue::Strings(texts.finish())),
            Cells::Numbers(mut tensor, wanted) => {
                tensor.shape[0] = Some(height);
                tensor.finish(&wanted)
            }
        }
    }
}
