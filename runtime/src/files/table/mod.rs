//! CSV and TSV files, as programs write them and as spreadsheets save them.

mod cell;
mod layout;
mod rows;

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};
use std::sync::Arc;

use encoding_rs::WINDOWS_1252;
use tl_kernels::DType;

use self::layout::Layout;
use self::rows::Row;
use super::{Item, Source, StoredType};
use crate::value::{Constant, HostError, HostTensor, HostValue, element_bits};

/// The arguments of `load` that are for tables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TableOptions {
    pub columns: Option<Vec<Arc<str>>>,
    /// f32 if it is not given.
    pub dtype: Option<DType>,
    /// The number for a cell that has none.
    pub missing: Option<Constant>,
}

struct Fault {
    reason: String,
    help: String,
}

pub(super) fn read(source: &Source, separator: u8, options: &TableOptions) -> Result<Item, HostError> {
    let bytes = source.map()?;
    let text = decode(source, &bytes)?;
    let read = Layout::find(&text, separator, options.missing.is_some()).and_then(|layout| layout.read(options));
    read.map_err(|fault| source.error(&fault.reason).with_help(fault.help))
}

fn decode<'a>(source: &Source, bytes: &'a [u8]) -> Result<Cow<'a, str>, HostError> {
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(source.error("it is a workbook or an archive, not text").with_help("save the sheet as CSV"));
    }
    let text = source.decode(bytes, Some(WINDOWS_1252))?;
    if text.contains('\0') {
        let error = source.error("it is not text, or is UTF-16 without a byte-order mark");
        return Err(error.with_help("save it as CSV in UTF-8"));
    }
    Ok(text)
}

impl Layout<'_> {
    fn read(&self, options: &TableOptions) -> Result<Item, Fault> {
        let dtype = options.dtype.unwrap_or(DType::F32);
        let columns: Vec<usize> = match &options.columns {
            Some(names) => self.columns_named(names)?,
            None => self.columns.clone().collect(),
        };
        let (mut bytes, mut height, mut last, mut marks) = (Vec::new(), 0, None, DecimalMarks::default());
        for row in self.body.clone() {
            let row = row?;
            bytes.try_reserve(columns.len() * dtype.bytes()).map_err(|_| {
                let reason = format!("there is not enough memory for more than its first {height} rows");
                Fault::new(reason, "pick fewer `columns`, or convert it to .safetensors, which is read in place")
            })?;
            for &column in &columns {
                let text = row.cells[column];
                let bits = self.element(text, dtype, options.missing.as_ref());
                let bits = bits.and_then(|bits| marks.note(text, self.separator).map(|()| bits));
                bytes.extend(
                    &bits.map_err(|fault| self.locate(fault, row.number, column))?.to_le_bytes()[..dtype.bytes()],
                );
            }
            (height, last) = (height + 1, Some(row));
        }
        last.map_or(Ok(()), |last| self.check_for_totals(&last, &columns))?;
        Ok(Item::ready(StoredType { dtype, shape: vec![height, columns.len()] }, bytes.into()))
    }

    fn columns_named(&self, names: &[Arc<str>]) -> Result<Vec<usize>, Fault> {
        let plain = |name: &str| {
            cell::unquoted(name).replace("\"\"", "\"").to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ")
        };
        let Some(header) = &self.header else {
            let help = "leave out `columns`, and pick them by position: `table[:, [0, 2]]`";
            return Err(Fault::new(format!("it has no header, so no column is named `{}`", names[0]), help));
        };
        let mut named: HashMap<String, Vec<usize>> = HashMap::new();
        self.columns.clone().for_each(|column| named.entry(plain(header.cells[column])).or_default().push(column));
        let found = |name: &str| named.get(&plain(name)).map_or(&[][..], Vec::as_slice);
        names.iter().map(|name| self.only_column(header, name, found(name))).collect()
    }

    fn only_column(&self, header: &Row, name: &str, found: &[usize]) -> Result<usize, Fault> {
        match *found {
            [column] => Ok(column),
            [first, second, ..] => {
                let reason = format!("columns {} and {} are both named `{name}`", first + 1, second + 1);
                Err(Fault::new(reason, "rename one of them"))
            }
            [] => {
                const MAX_SHOWN: usize = 30;
                let names = header.cells[self.columns.clone()].iter().take(MAX_SHOWN).map(|name| cell::shown(name));
                let (row, names) = (header.number, names.collect::<Vec<_>>().join(", "));
                let rest = if self.columns.len() > MAX_SHOWN { ", ..." } else { "" };
                let help = format!("the header is the last row above the numbers, row {row}: {names}{rest}");
                Err(Fault::new(format!("no column is named `{name}`"), help))
            }
        }
    }

    /// Refuses a last row that is labelled as a total and is one. With `columns`, its label would go unseen.
    fn check_for_totals(&self, last: &Row, columns: &[usize]) -> Result<(), Fault> {
        let Some(label) = last.cells.iter().position(|cell| cell::says_total(cell)) else { return Ok(()) };
        let number = |row: &Row, column: usize| cell::number(row.cells[column], self.separator)?.as_float();
        let mut sums: Vec<Option<f64>> = vec![None; columns.len()];
        for row in self.body.clone().map_while(Result::ok).filter(|row| row.number < last.number) {
            for (sum, &column) in sums.iter_mut().zip(columns) {
                *sum = [*sum, number(&row, column)].into_iter().flatten().reduce(|sum, number| sum + number);
            }
        }
        let is_sum = |(sum, &column): (&Option<f64>, &usize)| {
            sum.zip(number(last, column)).is_some_and(|(sum, total)| (sum - total).abs() <= 1e-3 * total.abs())
        };
        if !sums.iter().zip(columns).any(is_sum) {
            return Ok(());
        }
        let reason = format!("{} adds up the rows above it, so it may not be data", cell::shown(last.cells[label]));
        Err(Fault::at(last.number, label, reason, "take the row out; or, if it is data, give it another label"))
    }

    fn element(&self, text: &str, dtype: DType, missing: Option<&Constant>) -> Result<u64, Fault> {
        let number = match (cell::number(text, self.separator), missing) {
            (Some(number), _) => number,
            (None, Some(missing)) if cell::is_missing(text) => missing.clone().into(),
            (None, _) => return Err(not_a_number(text)),
        };
        let is_exact = dtype.is_float() || number.as_float().is_some_and(|number| number.fract() == 0.0);
        let bits = element_bits(dtype, &number).filter(|_| is_exact);
        bits.ok_or_else(|| Fault::new(format!("{dtype} cannot hold {number}"), "choose another `dtype=`"))
    }

    fn locate(&self, fault: Fault, row: usize, column: usize) -> Fault {
        let name = self.header.as_ref().map(|header| header.cells[column]).filter(|name| !name.is_empty());
        let name = name.map(|name| format!(" ({})", cell::shown(name))).unwrap_or_default();
        Fault { reason: format!("row {row}, column {}{name}: {}", column + 1, fault.reason), ..fault }
    }
}

fn not_a_number(text: &str) -> Fault {
    let help = if cell::is_missing(text) {
        "say what stands for a missing value, as in `missing=nan`"
    } else if cell::number(text, b';').is_some() {
        "between commas, numbers need decimal points and no thousands separators; or save the table with semicolons"
    } else if cell::resembles_number(text) {
        "write plain numbers, with no thousands separators, units or dates; or leave the column out with `columns=[...]`"
    } else {
        "pick the columns that hold numbers with `columns=[...]`, or mend the cell"
    };
    let reason =
        if text.is_empty() { "it is empty".to_owned() } else { format!("{} is not a number", cell::shown(text)) };
    Fault::new(reason, help)
}

/// Where a table has both points and commas in its numbers, one of them may set off thousands.
#[derive(Default)]
struct DecimalMarks<'a> {
    with_point: Option<&'a str>,
    with_comma: Option<&'a str>,
}

impl<'a> DecimalMarks<'a> {
    fn note(&mut self, text: &'a str, separator: u8) -> Result<(), Fault> {
        let example = match separator {
            b',' => return Ok(()),
            _ if text.contains(',') => &mut self.with_comma,
            _ if text.contains('.') => &mut self.with_point,
            _ => return Ok(()),
        };
        if example.is_none() || cell::may_be_grouped(text) {
            *example = Some(text);
        }
        match (self.with_point, self.with_comma) {
            (Some(point), Some(comma)) if cell::may_be_grouped(point) || cell::may_be_grouped(comma) => {
                Err(Fault::new(
                    format!("the table has both `{point}` and `{comma}`, so a point or comma may set off thousands"),
                    "save it with one decimal mark and no thousands separators",
                ))
            }
            _ => Ok(()),
        }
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
