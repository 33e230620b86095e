//! Converts between nested lists and records and the flat keys that files have, such as `h.0.attn.bias`.

use std::collections::{BTreeMap, HashSet};

use crate::library::Value;

/// A key with more dots than this stays whole from there on.
const MAX_KEY_DEPTH: usize = 64;

/// Nests keys at their dots. The keys `0..n-1` make a list. `w.scale` is not split if there is also a key `w`.
pub(super) fn nested(flat: Vec<(&str, Value)>, depth: usize) -> Value {
    let whole: HashSet<&str> = flat.iter().map(|(key, _)| *key).collect();
    let mut groups: BTreeMap<&str, Vec<(&str, Value)>> = BTreeMap::new();
    let mut fields = Vec::new();
    for (key, tensor) in flat {
        match key.split_once('.').filter(|(head, _)| !whole.contains(head) && depth < MAX_KEY_DEPTH) {
            Some((head, rest)) => groups.entry(head).or_default().push((rest, tensor)),
            None => fields.push((key, tensor)),
        }
    }
    fields.extend(groups.into_iter().map(|(head, group)| (head, nested(group, depth + 1))));
    fields.sort_by_cached_key(|(key, _)| key.split('.').map(sort_key).collect::<Vec<_>>());
    if !fields.is_empty() && fields.iter().enumerate().all(|(position, (key, _))| **key == position.to_string()) {
        return Value::list(fields.into_iter().map(|(_, field)| field).collect());
    }
    Value::record(fields.into_iter().map(|(key, field)| (key.into(), field)).collect())
}

/// Pads numbers with zeros, so that they sort by value.
fn sort_key(part: &str) -> String {
    if part.bytes().all(|byte| byte.is_ascii_digit()) { format!("{part:0>20}") } else { part.to_owned() }
}

/// Each part of a list or record with its whole key. `key` is that of `tree`, which the outermost lacks.
pub(super) fn keyed_parts<'a>(tree: &'a Value, key: Option<&str>) -> Option<Vec<(String, &'a Value)>> {
    let prefix = key.map(|key| format!("{key}.")).unwrap_or_default();
    match tree {
        Value::List(items) => {
            Some(items.iter().enumerate().map(|(at, item)| (format!("{prefix}{at}"), item)).collect())
        }
        Value::Record(fields) => Some(fields.iter().map(|(key, field)| (format!("{prefix}{key}"), field)).collect()),
        Value::Complex(z) => Some(z.named().map(|(key, part)| (format!("{prefix}{key}"), part)).collect()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(value: &Value) -> String {
        let joined = |parts: Vec<String>| parts.join(" ");
        match value {
            Value::List(items) => format!("[{}]", joined(items.iter().map(outline).collect())),
            Value::Record(fields) => {
                format!(
                    "{{{}}}",
                    joined(fields.iter().map(|(key, field)| format!("{key}{}", outline(field))).collect())
                )
            }
            _ => "!".to_owned(),
        }
    }

    fn nest(keys: &[&str]) -> String {
        outline(&nested(keys.iter().map(|key| (*key, Value::None)).collect(), 0))
    }

    #[test]
    fn keys_nest_at_their_dots() {
        assert_eq!(nest(&["h.1.w", "h.0.w", "h.0.b", "a"]), "{a! h[{b! w!} {w!}]}");
    }

    #[test]
    fn numbers_with_gaps_stay_keys_and_sort_by_value() {
        assert_eq!(nest(&["net.10", "net.2", "net.0"]), "{net{0! 2! 10!}}");
    }

    #[test]
    fn a_key_that_another_extends_stays_whole() {
        assert_eq!(nest(&["m.w.scale", "m.w"]), "{m{w! w.scale!}}");
    }
}
