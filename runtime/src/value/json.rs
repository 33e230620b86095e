//! Writes values as Python's `json.dumps` does with `ensure_ascii=False`.

use std::io::{self, Write};

use super::{BoundedText, HostError, HostTensor, HostValue, Tree};

pub fn to_json(value: &Tree<HostValue>) -> Result<String, HostError> {
    BoundedText::written_by(|text| write_json(text, value))
}

pub fn write_json(output: &mut dyn Write, value: &Tree<HostValue>) -> io::Result<()> {
    match value {
        Tree::None => output.write_all(b"null"),
        Tree::Leaf(leaf) => write_leaf(output, leaf),
        Tree::List(items) => write_parts(output, *b"[]", items, write_json),
        Tree::Record(fields) => write_parts(output, *b"{}", fields, |output, (key, field)| {
            write_string(output, key)?;
            output.write_all(b": ")?;
            write_json(output, field)
        }),
    }
}

fn write_leaf(output: &mut dyn Write, leaf: &HostValue) -> io::Result<()> {
    match *leaf {
        HostValue::Float(value) if value.is_nan() => output.write_all(b"NaN"),
        HostValue::Float(f64::INFINITY) => output.write_all(b"Infinity"),
        HostValue::Float(f64::NEG_INFINITY) => output.write_all(b"-Infinity"),
        HostValue::Bool(_) | HostValue::Int(_) | HostValue::Float(_) => write!(output, "{leaf}"),
        HostValue::Str(ref text) => write_string(output, text),
        HostValue::Strings(ref items) => write_parts(output, *b"[]", items.iter(), |it, text| write_string(it, text)),
        HostValue::Tensor(ref tensor) => write_rows(output, tensor, &tensor.shape, 0),
    }
}

/// Writes part number `position` among the parts of `tensor` that have the trailing dimensions `shape`.
fn write_rows(output: &mut dyn Write, tensor: &HostTensor, shape: &[usize], position: usize) -> io::Result<()> {
    let Some((&size, inner)) = shape.split_first() else { return write_leaf(output, &tensor.element(position)) };
    let first = position.wrapping_mul(size);
    write_parts(output, *b"[]", 0..size, |output, row| write_rows(output, tensor, inner, first.wrapping_add(row)))
}

fn write_string(output: &mut dyn Write, text: &str) -> io::Result<()> {
    Ok(serde_json::to_writer(output, text)?)
}

fn write_parts<T>(
    output: &mut dyn Write,
    [open, close]: [u8; 2],
    parts: impl IntoIterator<Item = T>,
    write: impl Fn(&mut dyn Write, T) -> io::Result<()>,
) -> io::Result<()> {
    output.write_all(&[open])?;
    for (position, part) in parts.into_iter().enumerate() {
        output.write_all(if position > 0 { b", " } else { b"" })?;
        write(output, part)?;
    }
    output.write_all(&[close])
}
