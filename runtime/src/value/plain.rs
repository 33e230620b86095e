//! The values that host operations take and give.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use smallvec::SmallVec;

use super::{HostTensor, Strings};

/// The results of one operation.
pub type HostResults = SmallVec<[HostValue; 2]>;

/// A value on the host. Its `Display` is what `print` writes.
#[derive(Clone, Debug, PartialEq)]
pub enum HostValue {
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Arc<str>),
    Strings(Strings),
    Tensor(HostTensor),
}

impl HostValue {
    /// `None` for a tensor.
    pub fn kind(&self) -> Option<Kind> {
        match self {
            Self::Bool(_) => Some(Kind::Bool),
            Self::Int(_) => Some(Kind::Int),
            Self::Float(_) => Some(Kind::Float),
            Self::Str(_) => Some(Kind::Str),
            Self::Strings(_) => Some(Kind::Strings),
            Self::Tensor(_) => None,
        }
    }

    /// An int, or a bool as 0 or 1.
    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Bool(value) => Some(value.into()),
            Self::Int(value) => Some(value),
            _ => None,
        }
    }

    /// Any number, as the nearest float.
    pub fn as_float(&self) -> Option<f64> {
        match *self {
            Self::Float(value) => Some(value),
            _ => self.as_int().map(|value| value as f64),
        }
    }

    /// `None` for a tensor.
    pub fn to_constant(&self) -> Option<Constant> {
        match self {
            Self::Bool(value) => Some(Constant::Bool(*value)),
            Self::Int(value) => Some(Constant::Int(*value)),
            Self::Float(value) => Some(Constant::Float(*value)),
            Self::Str(text) => Some(Constant::Str(text.clone())),
            Self::Strings(items) => Some(Constant::Strings(items.clone())),
            Self::Tensor(_) => None,
        }
    }
}

/// The whole part of `x`, if an int can hold it.
pub fn truncated(x: f64) -> Option<i64> {
    let lowest = i64::MIN as f64;
    (lowest..-lowest).contains(&x).then_some(x as i64)
}

/// The type of a value that is not a tensor. Numbers are in the order in which they promote.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Float,
    Str,
    /// `str[n]`
    Strings,
}

impl Kind {
    pub fn is_number(self) -> bool {
        self <= Self::Float
    }

    /// The kind that holds both, if there is one.
    pub fn common(self, other: Self) -> Option<Self> {
        (self == other || self.is_number() && other.is_number()).then_some(self.max(other))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bool => "bool",
            Self::Int => "int",
            Self::Float => "float",
            Self::Str => "str",
            Self::Strings => "str[_]",
        })
    }
}

/// A value in a plan that is no tensor. Floats are equal when their bits are, so NaN equals itself and -0.0 differs from 0.0.
#[derive(Clone, Debug)]
pub enum Constant {
    Bool(bool),
    Int(i64),
    Float(f64),
    Str(Arc<str>),
    Strings(Strings),
}

impl Constant {
    pub fn kind(&self) -> Kind {
        self.identity().0
    }

    fn identity(&self) -> (Kind, u64, &str, Option<&Strings>) {
        match self {
            Self::Bool(value) => (Kind::Bool, (*value).into(), "", None),
            Self::Int(value) => (Kind::Int, value.cast_unsigned(), "", None),
            Self::Float(value) => (Kind::Float, value.to_bits(), "", None),
            Self::Str(text) => (Kind::Str, 0, text, None),
            Self::Strings(items) => (Kind::Strings, 0, "", Some(items)),
        }
    }
}

impl PartialEq for Constant {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Constant {}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

impl From<Constant> for HostValue {
    fn from(constant: Constant) -> Self {
        match constant {
            Constant::Bool(value) => Self::Bool(value),
            Constant::Int(value) => Self::Int(value),
            Constant::Float(value) => Self::Float(value),
            Constant::Str(text) => Self::Str(text),
            Constant::Strings(items) => Self::Strings(items),
        }
    }
}

/// As in IR text: a string is quoted, and cut if it is long.
impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_CHARS: usize = 80;
        match self {
            Self::Str(text) => match text.char_indices().nth(MAX_CHARS) {
                Some((cut, _)) => write!(f, "{:?}...", &text[..cut]),
                None => write!(f, "{text:?}"),
            },
            Self::Strings(items) => write!(f, "<{} strings>", items.len()),
            number => HostValue::from(number.clone()).fmt(f),
        }
    }
}
