//! JSON, in which no object may repeat a key.

use std::cell::Cell;
use std::collections::HashSet;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{Item, Items, Json, Source};
use crate::value::{HostError, HostValue, MAX_ITEMS};

/// Below the parser's own limit, whose error would call the file invalid.
const MAX_DEPTH: usize = 100;

pub(super) fn parse(source: &Source) -> Result<Json, HostError> {
    let text = source.read_text()?;
    let parsed = check_keys(text.as_bytes()).and_then(|()| serde_json::from_str(&text));
    parsed.map_err(|error| {
        if error.is_data() {
            return source.error(&error.to_string());
        }
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default();
        let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
        HostError { help: remedy(rest).map(str::to_owned), ..source.error(&format!("it is not valid JSON: {error}")) }
    })
}

/// The fix for a habit from another language, given the text at the fault.
fn remedy(rest: &str) -> Option<&'static str> {
    let starts = |words: &[&str]| words.iter().any(|word| rest.starts_with(word));
    match rest {
        _ if starts(&["//", "/*", "#"]) => Some("JSON has no comments"),
        _ if starts(&["'", "“", "”", "„"]) => Some("JSON's strings are in straight double quotes"),
        _ if starts(&["True", "False", "None"]) => Some("JSON has `true`, `false` and `null`"),
        _ if starts(&["NaN", "Infinity"]) => Some("JSON has no NaN or infinity: write `null`, or a large number"),
        _ if starts(&["\u{a0}"]) => Some("there is a no-break space here: type a plain one"),
        _ => None,
    }
}

/// The numbers and strings in the file, each named by the keys and positions that lead to it.
pub(super) fn read(source: &Source) -> Result<Items, HostError> {
    let (mut items, mut waiting) = (Items::new(), vec![(String::new(), parse(source)?)]);
    while let Some((prefix, json)) = waiting.pop() {
        let value = match json {
            Json::Null => continue,
            Json::Array(parts) => {
                waiting.extend(parts.into_iter().enumerate().map(|(at, part)| (format!("{prefix}{at}."), part)));
                continue;
            }
            Json::Object(parts) => {
                waiting.extend(parts.into_iter().map(|(key, part)| (format!("{prefix}{key}."), part)));
                continue;
            }
            Json::Bool(value) => HostValue::Bool(value),
            Json::String(text) => HostValue::Str(text.into()),
            Json::Number(number) => {
                number.as_i64().map_or_else(|| HostValue::Float(number.as_f64().unwrap_or(f64::NAN)), HostValue::Int)
            }
        };
        items.insert(prefix.strip_suffix('.').unwrap_or_default().into(), Item::Plain(value));
    }
    Ok(items)
}

/// Fails where an object repeats a key, of which a parser would silently keep the last, and before parsing would
/// take gigabytes.
pub(super) fn check_keys(json: &[u8]) -> serde_json::Result<()> {
    Checker { items: &Cell::new(0), depth: 0 }.deserialize(&mut serde_json::Deserializer::from_slice(json))
}

#[derive(Clone, Copy)]
struct Checker<'a> {
    items: &'a Cell<usize>,
    depth: usize,
}

impl<'de> DeserializeSeed<'de> for Checker<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.items.replace(self.items.get() + 1) > MAX_ITEMS {
            return Err(D::Error::custom(format!("it has more than {MAX_ITEMS} items")));
        }
        if self.depth > MAX_DEPTH {
            return Err(D::Error::custom(format!("its arrays and objects nest more than {MAX_DEPTH} deep")));
        }
        deserializer.deserialize_any(Self { depth: self.depth + 1, ..self })
    }
}

macro_rules! accept {
    ($($method:ident($($ty:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $ty)?) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Checker<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value")
    }

    accept!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut array: A) -> Result<(), A::Error> {
        while array.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let mut seen = HashSet::new();
        while let Some(key) = object.next_key::<String>()? {
            if let Some(key) = seen.replace(key) {
                return Err(A::Error::custom(format!("the name `{key}` is repeated")));
            }
            object.next_value_seed(self)?;
        }
        Ok(())
    }
}
