//! Lists and records as trees, like JAX's pytrees. Every other value is a leaf.
//!
//! The compiler also sees a complex tensor as a tree of two parts. To `leaves` and `tree_map` it is a leaf.

use std::rc::Rc;

use super::builtins::{Intrinsic, intrinsics};
use super::usage::count_copy;
use super::value::List;
use super::{Caller, Context, Result, Tensor, Value};

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![leaves, with_leaves, keys, with_indices; calling tree_map];

type Parts = fn(&Value) -> Option<Vec<&Value>>;

impl Value {
    /// A list's items, a record's fields or a complex tensor's parts. `None` for a leaf.
    pub fn parts(&self) -> Option<Vec<&Value>> {
        let parts: Vec<&Value> = match self {
            Self::List(items) => items.iter().collect(),
            Self::Record(fields) => fields.values().collect(),
            Self::Complex(complex) => complex.parts.iter().collect(),
            _ => return None,
        };
        count_copy(size_of_val(&parts[..]));
        Some(parts)
    }

    /// Rebuilds this list or record from `parts`, of which there must be as many as it has.
    pub fn with_parts(&self, parts: Vec<Value>) -> Value {
        match self {
            Self::Complex(_) if let [Self::Tensor(real), Self::Tensor(imag)] = &parts[..] => {
                Self::complex([real, imag].map(Rc::clone))
            }
            Self::Record(fields) => Self::record(fields.keys().cloned().zip(parts).collect()),
            _ => Self::List(Rc::new(List::new(parts, matches!(self, Self::List(list) if list.has_indices)))),
        }
    }

    /// Pairs each part with its counterpart, if the two are lists of one length or records with the same keys.
    pub fn paired_with<'a>(&'a self, other: &'a Value) -> Option<Vec<(&'a Value, &'a Value)>> {
        match (self, other) {
            (Self::List(a), Self::List(b)) if a.len() == b.len() => Some(a.iter().zip(b.iter()).collect()),
            (Self::Complex(a), Self::Complex(b)) => Some(a.parts.iter().zip(&b.parts).collect()),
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

    /// The parts that the user sees.
    fn branches(&self) -> Option<Vec<&Value>> {
        self.parts().filter(|_| !matches!(self, Self::Complex(_)))
    }

    pub fn leaves(&self) -> impl Iterator<Item = &Value> {
        self.leaves_by(Self::parts)
    }

    fn leaves_by(&self, parts_of: Parts) -> impl Iterator<Item = &Value> {
        let (mut next, mut waiting) = (Some(self), Vec::new());
        std::iter::from_fn(move || {
            loop {
                let value = next.take().or_else(|| waiting.pop())?;
                match parts_of(value) {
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
        self.map_leaves_by(Self::parts, change)
    }

    fn map_leaves_by(&self, parts_of: Parts, change: &mut impl FnMut(&Value) -> Value) -> Value {
        match parts_of(self) {
            Some(parts) => self.with_parts(parts.into_iter().map(|it| it.map_leaves_by(parts_of, change)).collect()),
            None => change(self),
        }
    }

    /// Replaces the leaves that `is_chosen` accepts by these tensors, of which there must be as many.
    pub(super) fn with_tensors(&self, is_chosen: impl Fn(&Value) -> bool, tensors: &[Tensor]) -> Value {
        let mut tensors = tensors.iter().cloned();
        self.map_leaves(&mut |leaf| match is_chosen(leaf) {
            true => Value::Tensor(tensors.next().expect("there is one for each chosen leaf")),
            false => leaf.clone(),
        })
    }

    pub(super) fn is_float_tensor(&self) -> bool {
        self.as_tensor().is_some_and(|tensor| tensor.dtype.is_float())
    }
}

fn leaves(_: &mut Context, [tree]: &[Value; 1]) -> Result<Value> {
    Ok(Value::list(tree.leaves_by(Value::branches).cloned().collect()))
}

/// The tree with other leaves, from a list of as many.
fn with_leaves(cx: &mut Context, [tree, leaves]: &[Value; 2]) -> Result<Value> {
    let leaves = cx.expect_list(leaves)?;
    let mut leaves = leaves.iter().cloned();
    cx.within_limits(tree.map_leaves_by(Value::branches, &mut |_| leaves.next().expect("there is one for each leaf")))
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
    let results = rows.into_iter().map(|row| caller.call(function, row)).collect::<Result<_>>()?;
    with_leaves(caller.context(), &[tree.clone(), Value::list(results)])
}

/// Adds a row for each leaf of `tree`, which holds that leaf and the corresponding part of each tree in `others`.
fn zip_leaves(cx: &Context, tree: &Value, others: &[&Value], rows: &mut Vec<Vec<Value>>) -> Result<()> {
    let Some(parts) = tree.branches() else {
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
