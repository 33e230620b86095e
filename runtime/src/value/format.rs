//! Python's format mini-language: what follows the colon in `f"{loss:>8.4f}"`.

use std::fmt;
use std::sync::Arc;

use super::{HostError, HostValue, Kind};

/// The largest width or precision. Rust's own formatting stops at 65,535.
const MAX_COUNT: usize = 10_000;
const INTEGER_STYLES: &str = "bcdoxX";
const FLOAT_STYLES: &str = "eEfFgG%";

/// A parsed `[[fill]align][sign][z][#][0][width][grouping][.precision][style]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FormatSpec {
    text: Arc<str>,
    fill: Option<char>,
    align: Option<char>,
    sign: Option<char>,
    no_negative_zero: bool,
    alternate: bool,
    zero_padded: bool,
    width: usize,
    grouping: Option<char>,
    precision: Option<usize>,
    style: Option<char>,
}

impl FormatSpec {
    /// Parses the text after the colon. [`Self::check`] tells whether it suits a value.
    pub fn parse(text: &str) -> Result<Self, HostError> {
        let mut rest = Cursor(text);
        let fill = rest.fill();
        let mut spec = Self {
            text: text.into(),
            fill,
            align: rest.one_of("<>=^"),
            sign: rest.one_of("+- "),
            no_negative_zero: rest.one_of("z").is_some(),
            alternate: rest.one_of("#").is_some(),
            zero_padded: rest.one_of("0").is_some(),
            width: rest.count().unwrap_or(0),
            grouping: rest.one_of(",_"),
            precision: None,
            style: None,
        };
        if rest.one_of(".").is_some() {
            spec.precision = Some(rest.count().ok_or_else(|| spec.invalid("a precision must follow the `.`"))?);
        }
        spec.style = rest.one_of(INTEGER_STYLES).or_else(|| rest.one_of(FLOAT_STYLES)).or_else(|| rest.one_of("s"));
        if !rest.0.is_empty() {
            return Err(spec.invalid(&format!("`{}` is not understood", rest.0)));
        }
        if spec.width.max(spec.precision.unwrap_or(0)) > MAX_COUNT {
            return Err(spec.invalid(&format!("a width or precision is at most {MAX_COUNT}")));
        }
        Ok(spec)
    }

    fn invalid(&self, reason: &str) -> HostError {
        HostError::new(format!("`{self}` is not a valid format: {reason}"))
            .with_help("formats are Python's, such as `.4f`, `8.2e`, `05d`, `>10`, `,` and `.1%`")
    }

    /// Whether this format suits a value of this kind.
    pub fn check(&self, kind: Kind) -> Result<(), HostError> {
        let integer = kind <= Kind::Int && !self.has_style(FLOAT_STYLES);
        let for_numbers = self.sign.is_some() || self.alternate || self.grouping.is_some() || self.no_negative_zero;
        let reason = match kind {
            Kind::Str if for_numbers || self.align == Some('=') || self.style.is_some_and(|style| style != 's') => {
                "it is for numbers"
            }
            Kind::Str => return Ok(()),
            Kind::Strings => "format each item, or `join` them first",
            _ if self.has_style("s") => "it is for strings",
            Kind::Float if self.has_style(INTEGER_STYLES) => "it is for ints; `.0f` rounds a float",
            _ if integer && (self.precision.is_some() || self.no_negative_zero) => {
                "it needs `f`, `e` or `g` at its end"
            }
            _ if self.has_style("c") && for_numbers => "a character has no sign, prefix or groups",
            _ if self.has_style("boxX") && self.grouping == Some(',') => "only decimal digits are grouped with commas",
            _ => return Ok(()),
        };
        Err(HostError::new(format!("the format `{self}` does not suit a value of type {kind}: {reason}")))
    }

    fn has_style(&self, styles: &str) -> bool {
        self.style.is_some_and(|style| styles.contains(style))
    }

    pub fn apply(&self, value: &HostValue) -> Result<String, HostError> {
        self.check(value.kind().ok_or_else(|| HostError::new(format!("the format `{self}` does not suit a tensor")))?)?;
        match (value.as_int(), value.as_float()) {
            _ if self.text.is_empty() => Ok(value.to_string()),
            (Some(int), _) if !self.has_style(FLOAT_STYLES) => self.integer(int),
            (_, Some(float)) => Ok(self.float(float)),
            _ => {
                let kept: String = value.to_string().chars().take(self.precision.unwrap_or(usize::MAX)).collect();
                Ok(self.padded("", &kept, self.align.unwrap_or('<')))
            }
        }
    }

    fn integer(&self, value: i64) -> Result<String, HostError> {
        let magnitude = value.unsigned_abs();
        let (prefix, digits) = match self.style {
            Some('b') => ("0b", format!("{magnitude:b}")),
            Some('o') => ("0o", format!("{magnitude:o}")),
            Some('x') => ("0x", format!("{magnitude:x}")),
            Some('X') => ("0X", format!("{magnitude:X}")),
            Some('c') => match u32::try_from(value).ok().and_then(char::from_u32) {
                Some(character) => ("", character.to_string()),
                None => return Err(HostError::new(format!("{value} is not the code of a character"))),
            },
            _ => ("", magnitude.to_string()),
        };
        Ok(self.number(value < 0, if self.alternate { prefix } else { "" }, &digits, ""))
    }

    fn float(&self, value: f64) -> String {
        let percent = self.has_style("%");
        let magnitude = value.abs() * if percent { 100.0 } else { 1.0 };
        let mut text = if magnitude.is_finite() { self.finite_digits(magnitude) } else { float_repr(magnitude) };
        let hides_sign = value.is_nan() || (self.no_negative_zero && text.parse() == Ok(0.0));
        if self.has_style("EFG") {
            text.make_ascii_uppercase();
        }
        text.extend(percent.then_some('%'));
        let (whole, tail) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
        self.number(value.is_sign_negative() && !hides_sign, "", whole, tail)
    }

    fn finite_digits(&self, magnitude: f64) -> String {
        let precision = self.precision.unwrap_or(6);
        let (mut digits, exponent) = match self.style {
            Some('f' | 'F' | '%') => (format!("{magnitude:.precision$}"), None),
            Some('e' | 'E') => {
                let (mantissa, exponent) = split_exponent(&format!("{magnitude:.precision$e}"));
                (mantissa, Some(exponent))
            }
            None if self.precision.is_none() => shortest(magnitude),
            _ => self.general(magnitude, precision.max(1)),
        };
        if self.alternate && !digits.contains('.') {
            digits.push('.');
        }
        with_exponent(digits, exponent)
    }

    /// The `g` style. With no style at all, a whole number keeps a `.0`, which takes the place of one digit.
    fn general(&self, magnitude: f64, significant: usize) -> (String, Option<i32>) {
        let (mantissa, exponent) = split_exponent(&format!("{magnitude:.*e}", significant - 1));
        let decimals = significant as i32 - 1 - exponent;
        let fixed = exponent >= -4 && decimals >= i32::from(self.style.is_none());
        let mut digits = if fixed { format!("{magnitude:.*}", decimals as usize) } else { mantissa };
        if !self.alternate && digits.contains('.') {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        if fixed && self.style.is_none() && !digits.contains('.') {
            digits.push_str(".0");
        }
        (digits, (!fixed).then_some(exponent))
    }

    /// Lays out a number from its whole digits, which are grouped, and what follows them.
    fn number(&self, negative: bool, prefix: &str, whole: &str, tail: &str) -> String {
        let sign = if negative { Some('-') } else { self.sign.filter(|sign| *sign != '-') };
        let head: String = sign.into_iter().chain(prefix.chars()).collect();
        let align = self.align.unwrap_or(if self.zero_padded { '=' } else { '>' });
        let whole = match self.grouping {
            Some(separator) if !whole.is_empty() => {
                let zeros_are_digits = align == '=' && self.fill_character() == '0';
                let min_width = if zeros_are_digits { self.width.saturating_sub(head.len() + tail.len()) } else { 0 };
                grouped(whole, separator, if self.has_style("boxX") { 4 } else { 3 }, min_width)
            }
            _ => whole.to_owned(),
        };
        self.padded(&head, &(whole + tail), align)
    }

    fn fill_character(&self) -> char {
        self.fill.unwrap_or(if self.zero_padded { '0' } else { ' ' })
    }

    fn padded(&self, head: &str, body: &str, align: char) -> String {
        let missing = self.width.saturating_sub(head.len() + body.chars().count());
        let (before, between, after) = match align {
            '<' => (0, 0, missing),
            '^' => (missing / 2, 0, missing.div_ceil(2)),
            '=' => (0, missing, 0),
            _ => (missing, 0, 0),
        };
        let fill = |count| self.fill_character().to_string().repeat(count);
        [&fill(before), head, &fill(between), body, &fill(after)].concat()
    }
}

impl fmt::Display for FormatSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// The part of a format that is still to be parsed.
struct Cursor<'a>(&'a str);

impl Cursor<'_> {
    fn one_of(&mut self, choices: &str) -> Option<char> {
        let next = self.0.chars().next().filter(|next| choices.contains(*next))?;
        self.0 = &self.0[next.len_utf8()..];
        Some(next)
    }

    /// Any character, if an alignment follows it.
    fn fill(&mut self) -> Option<char> {
        let mut characters = self.0.chars();
        let fill = characters.next().filter(|_| characters.as_str().starts_with(['<', '>', '=', '^']))?;
        self.0 = characters.as_str();
        Some(fill)
    }

    fn count(&mut self) -> Option<usize> {
        let (digits, rest) = self.0.split_at(self.0.bytes().take_while(u8::is_ascii_digit).count());
        self.0 = rest;
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(usize::MAX))
    }
}

/// `digits` in groups from the right, with leading zeros until there are `min_width` characters.
fn grouped(digits: &str, separator: char, group: usize, min_width: usize) -> String {
    let mut reversed = Vec::new();
    for (count, digit) in digits.chars().rev().chain(std::iter::repeat('0')).enumerate() {
        if count >= digits.len() && reversed.len() >= min_width {
            break;
        }
        reversed.extend((count > 0 && count % group == 0).then_some(separator));
        reversed.push(digit);
    }
    reversed.into_iter().rev().collect()
}

/// Python's `repr`: the fewest digits that read back as `value`, always with a `.` or an exponent.
pub(super) fn float_repr(value: f64) -> String {
    if !value.is_finite() {
        return value.to_string().to_lowercase();
    }
    let (digits, exponent) = shortest(value);
    with_exponent(digits, exponent)
}

fn shortest(value: f64) -> (String, Option<i32>) {
    let rust = format!("{value:e}");
    let decimals = rust.bytes().take_while(|byte| *byte != b'e').filter(u8::is_ascii_digit).count() - 1;
    // Where two last digits are equally near, `rust` has the larger and Python the even one.
    let even = format!("{value:.decimals$e}");
    match split_exponent(if even.parse() == Ok(value) { &even } else { &rust }) {
        (_, exponent @ -4..16) => (format!("{value:.*}", (decimals as i32 - exponent).max(1) as usize), None),
        (mantissa, exponent) => (mantissa, Some(exponent)),
    }
}

/// The mantissa and the power of ten in a number such as `1.5e-7`.
fn split_exponent(text: &str) -> (String, i32) {
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    (mantissa.to_owned(), exponent.parse().unwrap_or(0))
}

fn with_exponent(digits: String, exponent: Option<i32>) -> String {
    match exponent {
        Some(exponent) => format!("{digits}e{exponent:+03}"),
        None => digits,
    }
}
