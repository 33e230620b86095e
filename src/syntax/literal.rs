//! The values of numbers and strings as they are written.

use std::rc::Rc;

use tl_runtime::host::without_separators;

use crate::source::{Diagnostic, Span};

pub enum Number {
    /// Unsigned, because the smallest int is the negation of a number one past the largest.
    Int(u64),
    Float(f64),
}

pub fn number(text: &str, span: Span) -> Result<Number, Diagnostic> {
    let digits = text.replace('_', "");
    let malformed = |help: &str| Diagnostic::error(format!("`{text}` is not a number")).at(span, "").help(help);
    let Ok(float) = digits.parse::<f64>() else { return Err(malformed(spelling_of_number(text))) };
    if without_separators(text).is_none() {
        return Err(malformed("an underscore stands between two digits, as in `1_000`"));
    }
    if digits.contains(['.', 'e', 'E']) {
        if float.is_infinite() {
            return Err(Diagnostic::error("this number is too large for a float")
                .at(span, "the largest float is about 1.8e308")
                .help("for infinity, write `inf`"));
        }
        return Ok(Number::Float(float));
    }
    if digits.starts_with('0') && float != 0.0 {
        return Err(malformed(&format!("an int has no leading zeros: write `{}`", digits.trim_start_matches('0'))));
    }
    digits.parse().map(Number::Int).map_err(|_| int_too_large(span))
}

fn spelling_of_number(text: &str) -> &'static str {
    if ["0x", "0b", "0o"].iter().any(|base| text.to_lowercase().starts_with(base)) {
        "write the number in decimal"
    } else if text.split_once('.').is_some_and(|(_, rest)| rest.starts_with(char::is_alphabetic)) {
        "to call a function on a number, put the number in parentheses: `(2).sqrt()`"
    } else {
        "numbers are written like `1_000`, `0.5` and `1e-3`, with no suffix; a name cannot start with a digit"
    }
}

pub fn int_too_large(span: Span) -> Diagnostic {
    Diagnostic::error("this number is too large for an int")
        .at(span, format!("the largest int is {}", i64::MAX))
        .help("for a float, add `.0`")
}

/// Whether `{{` and `}}` stand for one brace each, as they do in an f-string.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Braces {
    Plain,
    Doubled,
}

/// Decodes what stands between quotes: `text`, at `span`. The escapes are Python's.
pub fn unescape(text: &str, span: Span, braces: Braces) -> Result<Rc<str>, Diagnostic> {
    let mut decoded = String::with_capacity(text.len());
    let mut position = 0;
    while let Some(next) = text[position..].chars().next() {
        let (character, length) = match next {
            '{' | '}' if braces == Braces::Doubled => (next, 2),
            '\\' => escape(&text[position..]).ok_or_else(|| bad_escape(text, span, position))?,
            _ => (next, next.len_utf8()),
        };
        decoded.push(character);
        position += length;
    }
    Ok(decoded.into())
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn escape(text: &str) -> Option<(char, usize)> {
    let number = |start: usize, end: usize, radix: u32| {
        text.get(start..end)?.chars().try_fold(0, |code, digit| Some(code * radix + digit.to_digit(radix)?))
    };
    let code = |start, end, radix| Some((char::from_u32(number(start, end, radix)?)?, end));
    // JSON spells a character beyond U+FFFF as its two halves in UTF-16.
    let pair = || {
        let halves = [number(2, 6, 16)?, number(8, 12, 16).filter(|_| text.get(6..8) == Some(r"\u"))?];
        Some((char::decode_utf16(halves.map(|half| half as u16)).next()?.ok()?, 12))
    };
    let character = match text.chars().nth(1)? {
        'n' => '\n',
        't' => '\t',
        'r' => '\r',
        'a' => '\x07',
        'b' => '\x08',
        'v' => '\x0b',
        'f' => '\x0c',
        itself @ ('\\' | '"' | '\'') => itself,
        'x' => return code(2, 4, 16),
        'u' => return code(2, 6, 16).or_else(pair),
        'U' => return code(2, 10, 16),
        _ => return (2..=4).rev().find_map(|end| code(1, end, 8)),
    };
    Some((character, 2))
}

fn bad_escape(text: &str, span: Span, backslash: usize) -> Diagnostic {
    let escape: String = text[backslash..].chars().take(2).collect();
    let title = match escape.as_str() {
        r"\x" => r"`\x` needs 2 hexadecimal digits".to_string(),
        r"\u" => r"`\u` needs the 4 hexadecimal digits of a character".to_string(),
        r"\U" => r"`\U` needs the 8 hexadecimal digits of a character".to_string(),
        _ => format!("unknown escape `{escape}`"),
    };
    let start = span.range().start + backslash;
    Diagnostic::error(title)
        .at(Span::new(span.file, start..start + escape.len()), "")
        .help(r"for a backslash itself, write `\\`")
}
