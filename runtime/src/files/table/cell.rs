//! What one cell of a table says.

use std::borrow::Cow;

use crate::value::HostValue;

/// The number in `cell`. Beside any separator but the comma, a comma in it is a decimal comma.
pub(super) fn number(cell: &str, separator: u8) -> Option<HostValue> {
    let mut text = Cow::from(unquoted(cell));
    if separator != b',' && text.contains(',') && !text.ends_with(',') {
        text = text.replace(',', ".").into();
    }
    if !text.is_ascii() {
        text = text.replace('\u{2212}', "-").into();
    }
    match text.parse() {
        Ok(0) if text.starts_with('-') => Some(HostValue::Float(-0.0)),
        Ok(whole) => Some(HostValue::Int(whole)),
        Err(_) => text.parse().ok().map(HostValue::Float),
    }
}

/// Without the single or curly quotes that do not group cells.
pub(super) fn unquoted(cell: &str) -> &str {
    let inside = |[open, close]: [char; 2]| cell.strip_prefix(open)?.strip_suffix(close);
    [['\'', '\''], ['“', '”']].into_iter().find_map(inside).unwrap_or(cell)
}

/// Whether it is empty, or has one of the usual marks for a missing value.
pub(super) fn is_missing(cell: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "null"].iter().any(|mark| mark.eq_ignore_ascii_case(cell))
}

pub(super) fn says_total(cell: &str) -> bool {
    let labels = ["total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"];
    labels.iter().any(|label| label.eq_ignore_ascii_case(cell.trim_end_matches(':')))
}

/// Whether it was meant as a number, though it may not be one: `$5`, `1.234,5`.
pub(super) fn resembles_number(cell: &str) -> bool {
    cell.contains(char::is_numeric) && !cell.contains(char::is_alphabetic)
}

/// Whether the point or comma in this number could set off thousands: `1,250`.
pub(super) fn may_be_grouped(cell: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    cell.trim_start_matches(['-', '+', '\u{2212}']).split_once([',', '.']).is_some_and(|(whole, rest)| {
        matches!(whole.len(), 1..=3) && !whole.starts_with('0') && rest.len() == 3 && is_digits(rest)
    })
}

/// As an error quotes it.
pub(super) fn shown(cell: &str) -> String {
    const MAX_CHARS: usize = 40;
    let start: String = cell.chars().take(MAX_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{start}{}`", if cell.chars().nth(MAX_CHARS).is_some() { "..." } else { "" })
}
