//! What the compiler sees in a file.

use std::collections::BTreeMap;
use std::sync::Arc;

use tl_kernels::DType;

use crate::value::Constant;

/// Tensors have only their types here. Their elements are read when the program runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Tensor(StoredType),
    /// By their whole keys, such as `h.0.attn.bias`.
    Tensors(BTreeMap<Arc<str>, StoredType>),
    Json(Json),
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Json {
    Null,
    /// A bool, a number or a string. An integer beyond i64 becomes a float.
    Scalar(Constant),
    Array(Vec<Json>),
    /// In the written order.
    Object(Vec<(Arc<str>, Json)>),
}

impl Json {
    /// The fields of the object that is under `key` in this one.
    pub fn object_at(&self, key: &str) -> Option<&[(Arc<str>, Json)]> {
        let Self::Object(fields) = self else { return None };
        match fields.iter().find(|(name, _)| **name == *key)? {
            (_, Self::Object(inner)) => Some(inner),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Self::Scalar(Constant::Str(text)) = self { Some(text) } else { None }
    }
}
