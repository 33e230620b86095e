//! Tables of constants, which a plan indexes and searches in constant time.

use std::collections::HashMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use super::indexing;
use crate::value::{Constant, HostError, HostValue, Kind};

/// Constants of one kind. Cloning and hashing take constant time, and so does comparing a table with its clone.
#[derive(Clone, Debug)]
pub struct Table(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    items: Vec<Constant>,
    kind: Kind,
    hash: u64,
    /// The first position of each item. It is built by the first search.
    positions: OnceLock<HashMap<Constant, usize>>,
}

impl Table {
    /// Promotes the items to `kind`, which must hold them all.
    pub fn new(mut items: Vec<Constant>, kind: Kind) -> Self {
        for item in items.iter_mut().filter(|item| item.kind() != kind) {
            let number = HostValue::from(item.clone());
            let promoted = match kind {
                Kind::Float => number.as_float().map(Constant::Float),
                Kind::Int => number.as_int().map(Constant::Int),
                Kind::Bool | Kind::Str | Kind::Strings => None,
            };
            *item = promoted.expect("the kind holds every item");
        }
        let mut hasher = DefaultHasher::new();
        items.hash(&mut hasher);
        Self(Arc::new(Contents { items, kind, hash: hasher.finish(), positions: OnceLock::new() }))
    }

    pub(super) fn kind(&self) -> Kind {
        self.0.kind
    }

    /// A negative index counts from the end.
    pub(super) fn get(&self, index: i64) -> Result<HostValue, HostError> {
        let position = indexing::wrap(index, self.0.items.len() as i64)?;
        Ok(self.0.items[position as usize].clone().into())
    }

    pub(super) fn position(&self, item: &Constant) -> Option<usize> {
        let index = || self.0.items.iter().cloned().enumerate().rev().map(|(at, item)| (item, at)).collect();
        self.0.positions.get_or_init(index).get(item).copied()
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        let (a, b) = (&self.0, &other.0);
        Arc::ptr_eq(a, b) || (a.hash, a.kind, &a.items) == (b.hash, b.kind, &b.items)
    }
}

impl Eq for Table {}

impl Hash for Table {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash.hash(state);
    }
}

/// As in IR text, where a long table shows only its length.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_ITEMS_SHOWN: usize = 8;
        match &self.0.items[..] {
            items if items.len() > MAX_ITEMS_SHOWN => write!(f, "<{} items>", items.len()),
            items => write!(f, "[{}]", items.iter().map(Constant::to_string).collect::<Vec<_>>().join(", ")),
        }
    }
}
