//! What the compiler sees in a file.

use std::collections::BTreeMap;
use std::sync::Arc;

use tl_kernels::DType;

use crate::value::{Constant, Tree};

/// The names of a complex tensor's parts. A complex `.npy` file is read and written as a record of these.
pub const COMPLEX_PARTS: [&str; 2] = ["real", "imag"];

/// Tensors have only their types here. Their elements are read when the program runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Tensor(StoredType),
    /// By their whole keys, such as `h.0.attn.bias`.
    Tensors(BTreeMap<Arc<str>, StoredType>),
    Json(Json),
    Text(String),
    Audio {
        channels: usize,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

/// An integer beyond i64 becomes a float.
pub type Json = Tree<Constant>;

impl Json {
    /// The fields of the object that is under `key` in this one.
    pub fn object_at(&self, key: &str) -> Option<&[(Arc<str>, Json)]> {
        if let Self::Record(fields) = self.part(key)? { Some(fields) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Leaf(Constant::Str(text)) = self { Some(text) } else { None }
    }
}
