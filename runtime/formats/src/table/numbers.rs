//! Reads a table's cells as the elements of a tensor, and refuses those that its dtype would change beyond rounding.

use tl_kernels::DType;
use tl_runtime::files::{DecimalMark, StoredType, TableOptions};
use tl_runtime::value::{HostValue, excerpt};

use super::Fault;
use super::cell::{self, Notation, Number};
use super::layout::Layout;
use super::marks::Marks;
use super::rows::Row;
use crate::{Item, exact_bits};

const SAY_MISSING: &str = "say what stands for a missing value, as in `missing=nan` or `missing=0`";

/// Reads all the layout's columns as one tensor.
pub(super) fn read(layout: &Layout) -> Result<Item, Fault> {
    let (mut numbers, mut height, mut marks) = (Numbers::new(layout.table.options.dtype), 0, Marks::to_check(layout));
    let last = layout.for_each_row(|row| {
        layout.columns.iter().try_for_each(|&column| numbers.add(layout, &mut marks, (row, column), height))?;
        height += 1;
        Ok(())
    })?;
    if height == 0 {
        return Err(Fault::at(layout.start, 0, "there is no data below the header", "a table needs a row of numbers"));
    }
    marks.map_or(Ok(()), |marks| marks.check(layout))?;
    check_for_totals(layout, &last)?;
    Ok(numbers.finish(vec![height, layout.columns.len()]))
}

/// A tensor that is being read a cell at a time.
pub(super) struct Numbers {
    /// Without one it is f32, and an integer that f32 would round is an error.
    dtype: Option<DType>,
    bytes: Vec<u8>,
}

impl Numbers {
    pub fn new(dtype: Option<DType>) -> Self {
        Self { dtype, bytes: Vec::new() }
    }

    /// `height` counts the rows of data above the cell.
    pub fn add(
        &mut self,
        layout: &Layout,
        marks: &mut Option<Marks>,
        (row, column): (&Row, usize),
        height: usize,
    ) -> Result<(), Fault> {
        let text = &row[column];
        let number = layout.table.notation.number(text);
        if let (Some(marks), Some(_)) = (marks.as_mut(), number) {
            marks.note(text, row.number, column);
        }
        let bits = match element(text, number, self.dtype, layout.table.options) {
            Ok(bits) => bits,
            Err(fault) => {
                // `1,234` is a fraction only if its comma is a decimal mark.
                marks.as_ref().filter(|_| number.is_some()).map_or(Ok(()), |marks| marks.check(layout))?;
                let fault = fault.unwrap_or_else(|| not_a_number(layout, text, height));
                return Err(layout.locate(fault, row.number, column));
            }
        };
        self.bytes.try_reserve(size_of_val(&bits)).map_err(|_| {
            let reason = format!("there is not enough memory for more than its first {height} rows");
            Fault::new(reason, "pick fewer columns, or convert it to .safetensors, which is read in place")
        })?;
        self.bytes.extend_from_slice(&bits.to_le_bytes()[..self.dtype.unwrap_or(DType::F32).bytes()]);
        Ok(())
    }

    pub fn finish(self, shape: Vec<usize>) -> Item {
        Item::ready(StoredType { dtype: self.dtype.unwrap_or(DType::F32), shape }, self.bytes.into())
    }
}

/// The bits of the element for a cell that says `text`. The fault is `None` for a cell that has no number.
fn element(
    text: &str,
    number: Option<Number>,
    given: Option<DType>,
    options: &TableOptions,
) -> Result<u64, Option<Fault>> {
    let dtype = given.unwrap_or(DType::F32);
    let is_missing = || number.map_or_else(|| cell::is_missing(text), |number| number.as_float().is_nan());
    if let Some(missing) = options.missing.as_ref().filter(|_| is_missing()) {
        let missing = HostValue::from(missing.clone());
        let fault = || Fault::new(format!("{dtype} cannot hold {missing}"), "choose another `missing=` or `dtype=`");
        return exact_bits(dtype, &missing).ok_or_else(|| Some(fault()));
    }
    let number = number.ok_or(None)?;
    if given.is_none() && is_integer_beyond_f32(text, number) {
        let help = "say `dtype=i64` or `dtype=f64` to keep its digits, or `dtype=f32` to round it";
        return Err(Some(Fault::new(format!("f32 cannot hold {text}"), help)));
    }
    let value = match number {
        Number::Bool(value) => Some(HostValue::Bool(value)),
        Number::Int(value) => Some(HostValue::Int(value)),
        Number::BigInt(_) if dtype.is_integer() => None,
        // Through f64, `9007199254740993.0` would lose its last digit.
        Number::Float(_) if dtype.is_integer() && whole_part(text).is_some() => {
            whole_part(text).and_then(|whole| whole.parse().ok()).map(HostValue::Int)
        }
        // Digits beyond the range of f64 are parsed as infinity.
        Number::BigInt(value) | Number::Float(value) if value.is_infinite() && text.contains(char::is_numeric) => None,
        Number::BigInt(value) | Number::Float(value) => Some(HostValue::Float(value)),
    };
    value.and_then(|value| exact_bits(dtype, &value)).ok_or_else(|| {
        let help = if is_missing() { SAY_MISSING } else { "choose another `dtype=`" };
        Some(Fault::new(format!("{dtype} cannot hold {text}"), help))
    })
}

fn is_integer_beyond_f32(text: &str, number: Number) -> bool {
    match number {
        Number::Int(value) => value.unsigned_abs() > 1 << f32::MANTISSA_DIGITS && value as f32 as i128 != value.into(),
        Number::BigInt(value) => !text.ends_with(&format!("{:.0}", (value as f32).abs())),
        Number::Bool(_) | Number::Float(_) => false,
    }
}

/// The `12` of `12.0`.
fn whole_part(text: &str) -> Option<&str> {
    text.strip_suffix(".0").filter(|whole| cell::is_integer(whole))
}

/// `height` counts the rows of data above the cell.
fn not_a_number(layout: &Layout, text: &str, height: usize) -> Fault {
    let notation = layout.table.notation;
    let is_number_with = |mark| Notation { decimal: Some(mark), ..notation }.number(text).is_some();
    let help = if cell::is_missing(text) {
        SAY_MISSING
    } else if is_number_with(DecimalMark::Point) || is_number_with(DecimalMark::Comma) {
        "say which is the decimal mark, with `decimal=\".\"` or `decimal=\",\"`; numbers may then have thousands separators"
    } else if cell::resembles_number(text) {
        "write plain numbers, with no units or dates; or leave the column out with `columns=[...]`"
    } else {
        "pick the columns that hold numbers with `columns=[...]`, read text with `like={name: str[_]}`, or mend the cell"
    };
    let hint = match &layout.header {
        _ if height > 0 || layout.table.options.header.is_some() => "",
        None => ". If this row names the columns, say `header=true`",
        Some(_)
            if notation.is_text(text)
                && layout.table.rows_from(layout.start).take(1).all(|row| is_names(&row, notation)) =>
        {
            ". If this row is the header, and those above it are titles, give its names in `columns=[...]`"
        }
        Some(_) => "",
    };
    let reason = if text.is_empty() { "it is empty".to_owned() } else { format!("{} is not a number", excerpt(text)) };
    Fault::new(reason, format!("{help}{hint}"))
}

fn is_names(row: &Row, notation: Notation) -> bool {
    !row.cells().any(|cell| notation.is_value(cell))
}

/// Refuses a last row that is labelled as a total and is one. With `columns`, its label would go unseen.
pub(super) fn check_for_totals(layout: &Layout, last: &Row) -> Result<(), Fault> {
    let Some(label) = last.cells().position(cell::says_total) else { return Ok(()) };
    let number = |row: &Row, column: usize| layout.table.notation.number(&row[column]).map(Number::as_float);
    let mut sums: Vec<Option<f64>> = vec![None; layout.columns.len()];
    for row in layout.table.rows_from(layout.start).filter(|row| row.number < last.number) {
        for (sum, &column) in sums.iter_mut().zip(&layout.columns) {
            *sum = [*sum, number(&row, column)].into_iter().flatten().reduce(|sum, number| sum + number);
        }
    }
    let is_sum = |(sum, &column): (&Option<f64>, &usize)| {
        sum.zip(number(last, column)).is_some_and(|(sum, total)| (sum - total).abs() <= 1e-3 * total.abs())
    };
    if !sums.iter().zip(&layout.columns).any(is_sum) {
        return Ok(());
    }
    let reason = format!("{} adds up the rows above it, so it may not be data", excerpt(&last[label]));
    Err(Fault::at(last.number, label, reason, "take the row out; or, if it is data, give it another label"))
}
