//! Python's methods of strings.

use std::sync::Arc;

use super::characters::{Characters, Indexes};
use super::indexing::slice_bound;
use crate::value::HostValue::{Bool, Float, Int, Str};
use crate::value::{HostError, HostValue, Kind, Strings, check_text_length, excerpt};

named_operations! {
    /// An operation on a string, which is its first operand. Each comment starts with `further operands -> result`.
    /// Positions count characters, and a negative limit is none.
    TextOp {
        /// `-> int`
        Len "len",
        /// `start: int, length: int, step: int -> str`. The positions are all in the string.
        Slice "substring",
        /// `-> str[n]`
        Characters "characters",
        /// `separator: str, limit: int -> str[n]`
        Split "split",
        /// `limit: int -> str[n]`: splits at runs of white space.
        SplitWords "split_words",
        /// `keeps_ends: bool -> str[n]`
        SplitLines "split_lines",
        /// `characters: str or nothing -> str`. Without them it takes off white space, and so does `StripEnd`.
        StripStart "strip_start",
        StripEnd "strip_end",
        /// `str -> bool`, as is `EndsWith`.
        StartsWith "starts_with",
        EndsWith "ends_with",
        /// `old: str, new: str, limit: int -> str`
        Replace "replace",
        /// `part: str, start: int, end: int -> int`
        Find "find_in_text",
        /// `str[n] -> str`: the items with this string between them.
        Join "join",
        /// `-> str`, as is `Upper`.
        Lower "lower",
        Upper "upper",
        /// `-> int`
        ToInt "parse_int",
        /// `-> float`
        ToFloat "parse_float",
    }
}

impl TextOp {
    pub(super) fn result_kind(self, operands: &[Kind]) -> Option<Kind> {
        use Kind::{Bool, Float, Int, Str, Strings};
        let [Str, rest @ ..] = operands else { return None };
        match (self, rest) {
            (Self::Len | Self::ToInt, []) | (Self::Find, [Str, Int, Int]) => Some(Int),
            (Self::ToFloat, []) => Some(Float),
            (Self::StartsWith | Self::EndsWith, [Str]) => Some(Bool),
            (Self::Characters, []) | (Self::Split, [Str, Int]) => Some(Strings),
            (Self::SplitWords, [Int]) | (Self::SplitLines, [Bool]) => Some(Strings),
            (Self::Slice, [Int, Int, Int]) | (Self::Replace, [Str, Str, Int]) | (Self::Join, [Strings]) => Some(Str),
            (Self::StripStart | Self::StripEnd, [] | [Str]) | (Self::Lower | Self::Upper, []) => Some(Str),
            _ => None,
        }
    }

    /// `None` if it does not apply to such operands.
    pub(super) fn apply(self, operands: &[HostValue], indexes: &mut Indexes) -> Result<Option<HostValue>, HostError> {
        let [Str(text), rest @ ..] = operands else { return Ok(None) };
        let at_most = |limit: i64| usize::try_from(limit).unwrap_or(usize::MAX);
        Ok(Some(match (self, rest) {
            (Self::Len, []) => Int(indexes.of(text).length as i64),
            (Self::Slice, &[Int(start), Int(length), Int(step)]) => Str(slice(&indexes.of(text), start, length, step)),
            (Self::Characters, []) => list(text.split_inclusive(|_| true))?,
            (Self::Split, [Str(separator), _]) if separator.is_empty() => {
                return Err(HostError::new("a separator cannot be empty").with_help("`list(s)` gives the characters"));
            }
            (Self::Split, &[Str(ref separator), Int(limit)]) => {
                list(text.splitn(at_most(limit).saturating_add(1), &**separator))?
            }
            (Self::SplitWords, &[Int(limit)]) => list(words(text, at_most(limit)))?,
            (Self::SplitLines, &[Bool(keeps_ends)]) => list(lines(text, keeps_ends))?,
            (Self::StripStart, []) => Str(text.trim_start_matches(is_space).into()),
            (Self::StripEnd, []) => Str(text.trim_end_matches(is_space).into()),
            (Self::StripStart, [Str(these)]) => Str(text.trim_start_matches(|c| these.contains(c)).into()),
            (Self::StripEnd, [Str(these)]) => Str(text.trim_end_matches(|c| these.contains(c)).into()),
            (Self::StartsWith, [Str(prefix)]) => Bool(text.starts_with(&**prefix)),
            (Self::EndsWith, [Str(suffix)]) => Bool(text.ends_with(&**suffix)),
            (Self::Replace, &[Str(ref old), Str(ref new), Int(limit)]) => {
                let count = text.matches(&**old).take(at_most(limit)).count();
                check_text_length((text.len() - count * old.len()).saturating_add(count.saturating_mul(new.len())))?;
                Str(text.replacen(&**old, new, count).into())
            }
            (Self::Find, &[Str(ref part), Int(start), Int(end)]) => Int(find(&indexes.of(text), part, start, end)),
            (Self::Join, [HostValue::Strings(items)]) => {
                let items = Vec::from_iter(items.iter().map(|item| &**item));
                check_text_length(items.iter().map(|item| item.len() + text.len()).sum())?;
                Str(items.join(text).into())
            }
            (Self::Lower, []) => bounded(text.to_lowercase())?,
            (Self::Upper, []) => bounded(text.to_uppercase())?,
            (Self::ToInt, []) => Int(number(text, "an int", "write `int(float(s))` if it may have a fraction")?),
            (Self::ToFloat, []) => Float(number(text, "a float", "numbers are written like `-12`, `0.5` and `1e-3`")?),
            _ => return Ok(None),
        }))
    }
}

fn list<'a>(items: impl Iterator<Item = &'a str>) -> Result<HostValue, HostError> {
    Strings::collect(items).map(HostValue::Strings)
}

fn bounded(text: String) -> Result<HostValue, HostError> {
    check_text_length(text.len()).map(|()| Str(text.into()))
}

/// Python counts four control characters as white space that Unicode does not.
fn is_space(c: char) -> bool {
    c.is_whitespace() || ('\x1c'..='\x1f').contains(&c)
}

fn slice(characters: &Characters, start: i64, length: i64, step: i64) -> Arc<str> {
    if length == 0 {
        return "".into();
    }
    let last = start + (length - 1) * step;
    let span = characters.between(start.min(last) as usize, start.max(last) as usize + 1);
    match step {
        1 => span.into(),
        2.. => String::from_iter(span.chars().step_by(step as usize)).into(),
        _ => String::from_iter(span.chars().rev().step_by(step.unsigned_abs() as usize)).into(),
    }
}

fn find(characters: &Characters, part: &str, start: i64, end: i64) -> i64 {
    let length = characters.length as i64;
    let [first, end] = [start, end].map(|bound| slice_bound(bound, length, false));
    if start > length || first > end {
        return -1;
    }
    let searched = characters.between(first as usize, end as usize);
    searched.find(part).map_or(-1, |offset| first + searched[..offset].chars().count() as i64)
}

/// After `limit` splits, the rest of the text is the last word.
fn words(mut rest: &str, limit: usize) -> impl Iterator<Item = &str> {
    (0..).map_while(move |count| {
        let text = rest.trim_start_matches(is_space);
        let end = if count < limit { text.find(is_space) } else { None };
        let (word, after) = text.split_at(end.unwrap_or(text.len()));
        rest = after;
        Some(word).filter(|word| !word.is_empty())
    })
}

fn lines(mut rest: &str, keeps_ends: bool) -> impl Iterator<Item = &str> {
    let ends_line = |c| matches!(c, '\n'..='\r' | '\x1c'..='\x1e' | '\u{85}' | '\u{2028}' | '\u{2029}');
    std::iter::from_fn(move || {
        let (length, end) = rest.match_indices(ends_line).next().unwrap_or((rest.len(), ""));
        let (line, after) = rest.split_at(length + if rest[length..].starts_with("\r\n") { 2 } else { end.len() });
        rest = after;
        (!line.is_empty()).then(|| if keeps_ends { line } else { &line[..length] })
    })
}

fn number<T: std::str::FromStr>(text: &str, wanted: &str, help: &str) -> Result<T, HostError> {
    let parsed = without_separators(text.trim_matches(is_space)).and_then(|digits| digits.parse().ok());
    parsed.ok_or_else(|| HostError::new(format!("the text {} is not {wanted}", excerpt(text))).with_help(help))
}

/// A number's text without its underscores, if each stands between two digits.
pub fn without_separators(text: &str) -> Option<String> {
    let has_digits_around = |(underscore, _): (usize, &str)| {
        text[..underscore].ends_with(|c: char| c.is_ascii_digit())
            && text[underscore + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    text.match_indices('_').all(has_digits_around).then(|| text.replace('_', ""))
}
