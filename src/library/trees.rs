//! Lists and records as trees, like JAX's pytrees. Every other value is a leaf.

use std::rc::Rc;

use super::builtins::{Intrinsic, intrinsics};
use super::usage::count_copy;
use super::value::List;
use super::{Caller, Context, Result, Tensor, Value};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![leaves, keys, with_indices; calling tree_map];

impl Value {
    /// A list's items or a record's fields. `None` for a leaf.
    pub fn parts(&self) -> Option<Vec<&Value>> {
        let parts: Vec<&Value> = match self {
            Self::List(items) => items.iter().collect(),
            Self::Record(fields) => fields.values().collect(),
            _ => return None,
        };
        count_copy(size_of_val(&parts[..]));
        Some(parts)
    }

    /// Rebuilds this list or record from `parts`, of which there must be as many as it has.
    pub fn with_parts(&self, parts: Vec<Value>) -> Value {
        match self {
            Self::Record(fields) => Self::record(fields.keys().cloned().zip(parts).collect()),
            _ => Self::List(Rc::new(List::new(parts, matches!(self, Self::List(list) if list.has_indices)))),
        }
    }

    /// Pairs each part with its counterpart, if the two are lists of one length or records with the same keys.
    pub fn paired_with<'a>(&'a self, other: &'a Value) -> Option<Vec<(&'a Value, &'a Value)>> {
        match (self, other) {
            (Self::List(a), Self::List(b)) if a.len() == b.len() => Some(a.iter().zip(b.iter()).collect()),
            (Self::Record(a), Self::Record(b)) if a.len() == b.len() => {
                a.iter().map(|(key, field)| Some((field, b.get(key)?))).collect()
            }
            _ => None,
        }
    }

    /// Reorders the keys of the records in this value to match `template`, as far as the two have one structure.
    pub fn ordered_like(&self, template: &Value) -> Value {
        match template.paired_with(self).filter(|_| !self.is_identical(template)) {
            Some(pairs) => {
                let parts = pairs.into_iter().map(|(template, part)| part.ordered_like(template)).collect();
                if matches!(self, Self::Record(_)) { template } else { self }.with_parts(parts)
            }
            None => self.clone(),
        }
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Value> {
        let (mut next, mut waiting) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            loop {
                let value = next.take().or_else(|| waiting.pop())?;
                match value.parts() {
                    Some(parts) => waiting.extend(parts.into_iter().rev()),
                    None => return Some(value),
                }
            }
        })
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.leaves().filter_map(Value::as_tensor)
    }

    pub(super) fn map_leaves(&self, change: &mut impl FnMut(&Value) -> Value) -> Value {
        match self.parts() {
            Some(parts) => self.with_parts(parts.into_iter().map(|part| part.map_leaves(change)).collect()),
            None => change(self),
        }
    }
}

fn leaves(_: &mut Context, [tree]: &[Value; 1]) -> Result<Value> {
    Ok(Value::list(tree.leaves().cloned().collect()))
}

fn keys(cx: &mut Context, [record]: &[Value; 1]) -> Result<Value> {
    match record {
        Value::Record(fields) => Ok(Value::list(fields.keys().map(|key| Value::str(key)).collect())),
        _ => Err(cx.needs("a record", record)),
    }
}

/// A list of two that also has the fields `values` and `indices`.
fn with_indices(_: &mut Context, pair: &[Value; 2]) -> Result<Value> {
    Ok(Value::List(Rc::new(List::new(pair.to_vec(), true))))
}

fn tree_map(caller: &mut dyn Caller, [function, tree, others]: &[Value; 3]) -> Result<Value> {
    let others = caller.context().expect_list(others)?;
    let mut rows = Vec::new();
    zip_leaves(caller.context(), tree, &others.iter().collect::<Vec<_>>(), &mut rows)?;
    let mut results = rows.into_iter().map(|row| caller.call(function, row)).collect::<Result<Vec<_>>>()?.into_iter();
    caller.context().within_limits(tree.map_leaves(&mut |_| results.next().expect("there is one for each leaf")))
}

/// Adds a row for each leaf of `tree`, which holds that leaf and the corresponding part of each tree in `others`.
fn zip_leaves(cx: &Context, tree: &Value, others: &[&Value], rows: &mut Vec<Vec<Value>>) -> Result<()> {
    let Some(parts) = tree.parts() else {
        rows.push([tree].iter().chain(others).map(|&leaf| leaf.clone()).collect());
        return Ok(());
    };
    let differs = |other| {
        let (first, other) = (cx.describe(tree), cx.describe(other));
        cx.complaint(format!("needs trees of one structure, but one has {first} where another has {other}"))
    };
    let pairs = others.iter().map(|other| tree.paired_with(other).ok_or_else(|| differs(other)));
    let pairs = pairs.collect::<Result<Vec<_>>>()?;
    parts.iter().enumerate().try_for_each(|(position, part)| {
        let counterparts: Vec<&Value> = pairs.iter().map(|pairs| pairs[position].1).collect();
        zip_leaves(cx, part, &counterparts, rows)
    })
}
