//! What a `load` asks for: one item of a file, its expected type, and the options for tables.

use std::sync::Arc;

use tl_kernels::DType;

use super::Encoding;
use crate::value::{Constant, Kind};

/// One item to read. Each has an operation of its own, so that those which a program never uses are not read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    /// Its whole key, such as `h.0.attn.bias`. `None` where the file is one value.
    pub name: Option<Arc<str>>,
    pub expected: Expected,
    pub options: TableOptions,
    /// With `like=`: the key and length of each list that the item is in. The file's lists must not be longer.
    pub like: Option<Vec<(Arc<str>, usize)>>,
    /// Every item with a key that the same `like=` asks for. They are a table's columns, which are read in one pass.
    pub fields: Fields,
}

pub type Fields = Arc<[(Arc<str>, Expected)]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expected {
    Tensor(DType, Vec<Extent>),
    /// A number, a string or a list of strings. A 0-d tensor serves as a number, and an int as a float.
    Plain(Kind),
}

/// A size of an expected tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Fixed(usize),
    /// The operation's next operand.
    Given,
    /// Whatever the file has, which is the operation's next result.
    Found,
}

/// The arguments of `load` that are for tables.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TableOptions {
    pub columns: Option<Vec<Column>>,
    /// The default is f32, with which an integer that f32 would round is an error.
    pub dtype: Option<DType>,
    /// The number that stands in for an empty cell.
    pub missing: Option<Constant>,
    /// Whether the first row below any titles names the columns.
    pub header: Option<bool>,
    pub decimal: Option<DecimalMark>,
    /// It applies only to text without a byte-order mark.
    pub encoding: Encoding,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Column {
    Name(Arc<str>),
    /// From 0, or from the end if it is negative.
    Position(i64),
}

/// The mark between the whole part of a number and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DecimalMark {
    Point,
    Comma,
}

impl DecimalMark {
    pub fn as_char(self) -> char {
        match self {
            Self::Point => '.',
            Self::Comma => ',',
        }
    }
}
