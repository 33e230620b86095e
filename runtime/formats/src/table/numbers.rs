//! Reads a table's cells as the elements of a tensor, and refuses those that its dtype would change beyond rounding.

use half::{bf16, f16};
use tl_kernels::DType;
use tl_runtime::files::{DecimalMark, StoredType, TableOptions};
use tl_runtime::value::{HostValue, element_bits};

use super::Fault;
use super::cell::{self, Notation, Number};
use super::layout::Layout;
use super::marks::Marks;
use super::rows::Row;
use crate::Item;

const SAY_MISSING: &str = "say what stands for a missing value, as in `missing=nan` or `missing=0`";

pub(super) fn read(layout: &Layout) -> Result<Item, Fault> {
    let (options, notation, columns) = (layout.table.options, layout.table.notation, &layout.columns);
    let dtype = options.dtype.unwrap_or(DType::F32);
    let (mut bytes, mut height, mut marks) = (Vec::new(), 0, Marks::to_check(layout));
    let last = layout.for_each_row(|row| {
        bytes.try_reserve(columns.len() * dtype.bytes()).map_err(|_| {
            let reason = format!("there is not enough memory for more than its first {height} rows");
            Fault::new(reason, "pick fewer `columns`, or convert it to .safetensors, which is read in place")
        })?;
        for &column in columns {
            let text = &row[column];
            let number = notation.number(text);
            if let (Some(marks), Some(_)) = (&mut marks, number) {
                marks.note(text, row.number, column);
            }
            match element(text, number, dtype, options) {
                Ok(bits) => bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.bytes()]),
                Err(fault) => {
                    // `1,234` is a fraction only if its comma is a decimal mark.
                    marks.as_ref().filter(|_| number.is_some()).map_or(Ok(()), |marks| marks.check(layout))?;
                    let fault = fault.unwrap_or_else(|| not_a_number(layout, text, height));
                    return Err(layout.locate(fault, row.number, column));
                }
            }
        }
        height += 1;
        Ok(())
    })?;
    marks.map_or(Ok(()), |marks| marks.check(layout))?;
    check_for_totals(layout, &last)?;
    Ok(Item::ready(StoredType { dtype, shape: vec![height, columns.len()] }, bytes.into()))
}

/// The bits of the element for a cell that says `text`. The fault is `None` for a cell that has no number.
fn element(text: &str, number: Option<Number>, dtype: DType, options: &TableOptions) -> Result<u64, Option<Fault>> {
    let is_missing = || number.map_or_else(|| cell::is_missing(text), |number| number.as_float().is_nan());
    if let Some(missing) = options.missing.as_ref().filter(|_| is_missing()) {
        let missing = HostValue::from(missing.clone());
        let fault = || Fault::new(format!("{dtype} cannot hold {missing}"), "choose another `missing=` or `dtype=`");
        return bits(dtype, &missing).ok_or_else(|| Some(fault()));
    }
    let number = number.ok_or(None)?;
    if options.dtype.is_none() && is_integer_beyond_f32(text, number) {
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
    value.and_then(|value| bits(dtype, &value)).ok_or_else(|| {
        let help = if is_missing() { SAY_MISSING } else { "choose another `dtype=`" };
        Some(Fault::new(format!("{dtype} cannot hold {text}"), help))
    })
}

/// `None` for a fraction in an integer dtype, and for a number beyond the dtype's range.
fn bits(dtype: DType, value: &HostValue) -> Option<u64> {
    let number = value.as_float()?;
    let is_held = match dtype {
        DType::F16 => f16::from_f32(number as f32).is_finite() == number.is_finite(),
        DType::BF16 => bf16::from_f32(number as f32).is_finite() == number.is_finite(),
        DType::F32 => (number as f32).is_finite() == number.is_finite(),
        DType::F64 => true,
        _ => number.fract() == 0.0,
    };
    element_bits(dtype, value).filter(|_| is_held)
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
        "pick the columns that hold numbers with `columns=[...]`, or mend the cell"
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
    let reason =
        if text.is_empty() { "it is empty".to_owned() } else { format!("{} is not a number", cell::shown(text)) };
    Fault::new(reason, format!("{help}{hint}"))
}

fn is_names(row: &Row, notation: Notation) -> bool {
    !row.cells().any(|cell| notation.is_value(cell))
}

/// Refuses a last row that is labelled as a total and is one. With `columns`, its label would go unseen.
fn check_for_totals(layout: &Layout, last: &Row) -> Result<(), Fault> {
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
    let reason = format!("{} adds up the rows above it, so it may not be data", cell::shown(&last[label]));
    Err(Fault::at(last.number, label, reason, "take the row out; or, if it is data, give it another label"))
}
