//! Checks the arguments of `load` that are for tables. They decide its type, so they are constants.

use tl_runtime::files::{Column, DecimalMark, Encoding, TableOptions};
use tl_runtime::value::Constant;

use crate::library::{Context, Result, Value};

pub(super) fn table_options(
    cx: &mut Context,
    [columns, dtype, missing, header, decimal, encoding]: &[Value; 6],
) -> Result<TableOptions> {
    Ok(TableOptions {
        columns: given(columns).map(|value| expect_columns(cx, value)).transpose()?,
        dtype: given(dtype).map(|value| cx.expect_dtype(value, "`dtype`")).transpose()?,
        missing: given(missing).map(|value| expect_missing(cx, value)).transpose()?,
        header: given(header).map(|value| expect_header(cx, value)).transpose()?,
        decimal: given(decimal).map(|value| expect_decimal(cx, value)).transpose()?,
        encoding: given(encoding).map(|value| expect_encoding(cx, value)).transpose()?.unwrap_or_default(),
    })
}

fn given(value: &Value) -> Option<&Value> {
    Some(value).filter(|value| !value.is_none())
}

fn expect_columns(cx: &Context, columns: &Value) -> Result<Vec<Column>> {
    let column = |column: &Value| match column {
        Value::Str(name) => Ok(Column::Name(name.clone())),
        Value::Int(position) => Ok(Column::Position(*position)),
        Value::RunTime(_) => Err(cx.needs_constant("a column", column)),
        _ => Err(cx.mismatch("a column", "a name or a position", column)),
    };
    match columns {
        Value::List(items) if !items.is_empty() => items.iter().map(column).collect(),
        _ => Err(cx.mismatch("`columns`", "a list of names or positions", columns)),
    }
}

fn expect_missing(cx: &Context, missing: &Value) -> Result<Constant> {
    if !missing.is_number() {
        return Err(cx.mismatch("`missing`", "a number", missing));
    }
    missing.as_constant().ok_or_else(|| cx.needs_constant("`missing`", missing))
}

fn expect_header(cx: &Context, header: &Value) -> Result<bool> {
    match header {
        Value::Bool(header) => Ok(*header),
        Value::RunTime(_) => Err(cx.needs_constant("`header`", header)),
        _ => Err(cx.mismatch("`header`", "true or false", header)),
    }
}

fn expect_decimal(cx: &mut Context, decimal: &Value) -> Result<DecimalMark> {
    match &*cx.expect_constant_str(decimal, "`decimal`")? {
        "." => Ok(DecimalMark::Point),
        "," => Ok(DecimalMark::Comma),
        other => Err(cx.error(format!("`decimal` must be \".\" or \",\", but this is {other:?}"))),
    }
}

fn expect_encoding(cx: &mut Context, encoding: &Value) -> Result<Encoding> {
    let name = cx.expect_constant_str(encoding, "`encoding`")?;
    Encoding::named(&name).ok_or_else(|| {
        let help = "some are `utf-8`, `utf-16le`, `windows-1252`, `windows-1251`, `macintosh`, `shift_jis` and `gbk`";
        cx.error(format!("there is no encoding named `{name}`")).help(help)
    })
}
