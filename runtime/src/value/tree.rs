//! Nested lists and records, as they cross between the compiler, the host and files.

use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Tree<T> {
    None,
    Leaf(T),
    List(Vec<Tree<T>>),
    /// In the written order.
    Record(Vec<(Arc<str>, Tree<T>)>),
}

/// A tree without its leaves. An operation that holds one takes the leaves as its last operands.
pub type Outline = Tree<()>;

impl Outline {
    pub fn filled<T: Clone>(&self, leaves: &[T]) -> Tree<T> {
        let mut leaves = leaves.iter();
        self.map(&mut |()| leaves.next().expect("there is an operand for each leaf").clone())
    }
}

impl<T> Tree<T> {
    /// Visits the leaves in order.
    pub fn map<U>(&self, change: &mut impl FnMut(&T) -> U) -> Tree<U> {
        match self {
            Self::None => Tree::None,
            Self::Leaf(leaf) => Tree::Leaf(change(leaf)),
            Self::List(items) => Tree::List(items.iter().map(|item| item.map(change)).collect()),
            Self::Record(fields) => {
                Tree::Record(fields.iter().map(|(key, field)| (key.clone(), field.map(change))).collect())
            }
        }
    }

    /// A record's field, or the item of a list whose position `key` spells.
    pub fn part(&self, key: &str) -> Option<&Self> {
        match self {
            Self::Record(fields) => fields.iter().find(|(name, _)| **name == *key).map(|(_, field)| field),
            Self::List(items) => items.get(key.parse().ok().filter(|at: &usize| at.to_string() == key)?),
            Self::None | Self::Leaf(_) => None,
        }
    }

    /// The part with a whole key such as `h.0.weight`. A key may itself have dots.
    pub fn part_at(&self, path: &str) -> Option<&Self> {
        let through = |(dot, _)| self.part(&path[..dot])?.part_at(&path[dot + 1..]);
        self.part(path).or_else(|| path.match_indices('.').find_map(through))
    }

    /// Each part that is neither a list nor a record, with its whole key. The tree itself has no key.
    pub fn flattened(&self) -> Vec<(Option<Arc<str>>, &Self)> {
        let (mut flat, mut waiting) = (Vec::new(), vec![(None::<Arc<str>>, self)]);
        while let Some((key, part)) = waiting.pop() {
            let below = |name: &str| Some(key.as_ref().map_or(name.into(), |key| format!("{key}.{name}").into()));
            match part {
                Self::List(items) => {
                    waiting.extend(items.iter().enumerate().rev().map(|(at, item)| (below(&at.to_string()), item)));
                }
                Self::Record(fields) => waiting.extend(fields.iter().rev().map(|(name, field)| (below(name), field))),
                Self::None | Self::Leaf(_) => flat.push((key, part)),
            }
        }
        flat
    }
}
