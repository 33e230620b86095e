//! What one cell of a table says.

use std::borrow::Cow;

use tl_runtime::files::DecimalMark;

/// How a table writes its numbers.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    pub separator: u8,
    /// With it, numbers may have thousands separators. Without it, a comma that is not the separator is a decimal mark.
    pub decimal: Option<DecimalMark>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Bool(bool),
    Int(i64),
    /// Written as an integer, but beyond i64.
    BigInt(f64),
    Float(f64),
}

impl Number {
    pub(super) fn as_float(self) -> f64 {
        match self {
            Self::Bool(value) => value.into(),
            Self::Int(value) => value as f64,
            Self::BigInt(value) | Self::Float(value) => value,
        }
    }
}

impl Notation {
    pub(super) fn number(self, cell: &str) -> Option<Number> {
        // Most cells need no rewriting.
        if self.decimal != Some(DecimalMark::Comma)
            && let Some(number) = parse(cell)
        {
            return Some(number);
        }
        let text = unquoted(cell);
        let text: Cow<str> = if text.is_ascii() { text.into() } else { text.replace('\u{2212}', "-").into() };
        match self.decimal {
            Some(mark) => parse(&ungrouped(&text, mark)?),
            None if self.separator != b',' && !text.ends_with(',') => parse(&text.replace(',', ".")),
            None => parse(&text),
        }
    }

    /// Whether it is a number in digits. `true`, `nan` and `inf` are numbers too, but could be the names of columns.
    pub(super) fn is_numeral(self, cell: &str) -> bool {
        cell.contains(|c: char| c.is_ascii_digit()) && self.number(cell).is_some()
    }

    /// Whether it was meant as a number or as the lack of one, even if it cannot be read: `5`, `NA`, `$5`, `None`.
    pub(super) fn is_value(self, cell: &str) -> bool {
        let stands_for_nothing = is_any_of(cell, &["None", "nil", "-", "--", ".", "#DIV/0!", "#VALUE!", "#NUM!"]);
        !cell.is_empty()
            && (self.number(cell).is_some() || is_missing(cell) || resembles_number(cell) || stands_for_nothing)
    }

    pub(super) fn is_text(self, cell: &str) -> bool {
        !cell.is_empty() && !self.is_value(cell)
    }
}

fn parse(text: &str) -> Option<Number> {
    if is_integer(text) {
        return Some(match text.parse() {
            Ok(0) if text.starts_with('-') => Number::Float(-0.0),
            Ok(value) => Number::Int(value),
            Err(_) => Number::BigInt(text.parse().ok()?),
        });
    }
    match text.parse() {
        Ok(value) => Some(Number::Float(value)),
        Err(_) => is_any_of(text, &["true", "false"]).then(|| Number::Bool(text.eq_ignore_ascii_case("true"))),
    }
}

/// `text` with a decimal point and no thousands separators, or `None` if a separator is out of place.
fn ungrouped(text: &str, mark: DecimalMark) -> Option<String> {
    let is_separator = |c: char| matches!(c, '.' | ',' | ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}');
    let (whole, rest) = text.split_at(text.find(mark.as_char()).unwrap_or(text.len()));
    let groups: Vec<&str> = whole.split(is_separator).collect();
    if let [first, middle @ .., last] = &groups[..] {
        // In India, the groups before the last have two digits.
        let is_middle = |group: &&str| matches!(group.len(), 2 | 3) && is_digits(group);
        if !(is_first_group(first) && middle.iter().all(is_middle) && last.len() == 3 && is_digits(last)) {
            return None;
        }
    }
    Some(groups.concat() + &rest.replacen(mark.as_char(), ".", 1))
}

fn is_first_group(text: &str) -> bool {
    let digits = text.trim_start_matches(['-', '+', '\u{2212}']);
    digits.len() <= 3 && is_digits(digits) && !digits.starts_with('0')
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub(super) fn is_integer(text: &str) -> bool {
    is_digits(text.strip_prefix(['-', '+']).unwrap_or(text))
}

fn is_any_of(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Without single or curly quotes, which the `csv` crate leaves in place.
pub(super) fn unquoted(cell: &str) -> &str {
    let inside = |[open, close]: [char; 2]| cell.strip_prefix(open)?.strip_suffix(close);
    [['\'', '\''], ['“', '”']].into_iter().find_map(inside).unwrap_or(cell)
}

/// Whether it is empty, or has one of the usual marks for a missing value.
pub(super) fn is_missing(cell: &str) -> bool {
    is_any_of(unquoted(cell), &["", "NA", "N/A", "#N/A", "<NA>", "null", "?"])
}

pub(super) fn says_total(cell: &str) -> bool {
    let labels = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"];
    is_any_of(cell.trim_end_matches(':'), &labels)
}

/// Whether it has digits and no letters, as `$5` and `1.234,5` do.
pub(super) fn resembles_number(cell: &str) -> bool {
    cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic)
}

/// Whether the one point or comma in this number could be a thousands separator, as in `1,250`.
pub(super) fn may_be_grouped(cell: &str) -> bool {
    let parts = unquoted(cell).split_once([',', '.']);
    parts.is_some_and(|(first, last)| last.len() == 3 && is_first_group(first) && is_digits(last))
}
