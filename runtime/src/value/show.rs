//! What `print` writes for a value.

use std::fmt::{self, Write};

use super::format::float_repr;
use super::{HostError, HostTensor, HostValue, check_text_length};

/// A tensor with more elements than this is shortened.
const MAX_SHOWN: usize = 1000;
/// How many items a shortened dimension keeps at each end.
pub const EDGE: usize = 3;
/// A tensor of many dimensions is long even when each is shortened, so printing stops after this many parts.
const MAX_PARTS: usize = 1_000_000;

impl fmt::Display for HostValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(value) => write!(f, "{value}"),
            Self::Float(value) => f.write_str(&float_repr(*value)),
            Self::Str(text) => f.write_str(text),
            Self::Strings(items) => {
                f.write_str("[")?;
                let separators = std::iter::once("").chain(std::iter::repeat(", "));
                separators.zip(items.iter()).try_for_each(|(separator, item)| write!(f, "{separator}{item}"))?;
                f.write_str("]")
            }
            Self::Tensor(tensor) => write_nested(f, &tensor.shape, &|position| element_text(tensor, position)),
        }
    }
}

fn element_text(tensor: &HostTensor, position: usize) -> String {
    match tensor.element(position) {
        HostValue::Float(value) => float_repr(format!("{value:.5e}").parse().unwrap_or(value)),
        exact => exact.to_string(),
    }
}

/// With elements such as `1.0-2.0j`.
pub fn complex(real: &HostTensor, imaginary: &HostTensor) -> String {
    let element = |position| {
        let [real, imaginary] = [real, imaginary].map(|part| element_text(part, position));
        format!("{real}{}{imaginary}j", if imaginary.starts_with('-') { "" } else { "+" })
    };
    fmt::from_fn(|f| write_nested(f, &real.shape, &element)).to_string()
}

fn write_nested(f: &mut fmt::Formatter<'_>, shape: &[usize], element: &dyn Fn(usize) -> String) -> fmt::Result {
    // An empty tensor can still print any number of brackets, so those count as its elements.
    let leaves = shape.iter().take_while(|size| **size > 0);
    let shortened = leaves.fold(1, |count, size| size.saturating_mul(count)) > MAX_SHOWN;
    write_part(f, element, shape, 0, shortened, &mut 0)
}

/// Writes part number `position` among the parts of a tensor that have the trailing dimensions `shape`.
fn write_part(
    f: &mut fmt::Formatter<'_>,
    element: &dyn Fn(usize) -> String,
    shape: &[usize],
    position: usize,
    shortened: bool,
    written: &mut usize,
) -> fmt::Result {
    let Some((&size, inner)) = shape.split_first() else { return f.write_str(&element(position)) };
    let skipped = if shortened && size > 2 * EDGE { EDGE..size - EDGE } else { 0..0 };
    f.write_str("[")?;
    for index in (0..skipped.start).chain(skipped.end..size) {
        *written += 1;
        if index > 0 && *written > MAX_PARTS {
            return f.write_str(", ...]");
        } else if index > 0 {
            f.write_str(if index == skipped.end { ", ..., " } else { ", " })?;
        }
        write_part(f, element, inner, position.wrapping_mul(size).wrapping_add(index), shortened, written)?;
    }
    f.write_str("]")
}

pub fn joined(pieces: &[HostValue]) -> Result<String, HostError> {
    let length = |piece: &HostValue| match piece {
        HostValue::Str(text) => text.len(),
        HostValue::Strings(items) => items.iter().map(|item| item.len() + ", ".len()).sum(),
        _ => 0,
    };
    let length = pieces.iter().map(length).sum();
    check_text_length(length)?;
    let mut text = String::with_capacity(length);
    pieces.iter().for_each(|piece| _ = write!(text, "{piece}"));
    Ok(text)
}

/// `template` with each `{}` replaced by the next value. Holes that no value is left for stay as they are.
pub fn fill(template: &str, values: &[HostValue]) -> String {
    let mut pieces = template.splitn(values.len() + 1, "{}");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.zip(values).fold(first, |text, (piece, value)| format!("{text}{value}{piece}"))
}

/// The start of a user's text, as an error quotes it.
pub fn excerpt(text: &str) -> String {
    const MAX_CHARS: usize = 40;
    let start: String = text.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{start}{}`", if text.chars().nth(MAX_CHARS).is_some() { "..." } else { "" })
}
