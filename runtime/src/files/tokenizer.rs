//! Tokenizers, as the compiler and plans hold them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use crate::value::HostError;

/// Converts between text and token ids. It never pads or truncates.
pub trait Tokenize: Send + Sync {
    /// The ids of `text`, with the special tokens that the model expects around it.
    fn encode(&self, text: &str) -> Result<Vec<u32>, HostError>;

    /// Special tokens are kept. An id that is not in the vocabulary is an error.
    fn decode(&self, ids: &mut dyn Iterator<Item = i64>) -> Result<String, HostError>;
}

/// A handle to a tokenizer. The compiler opens it, and the plan holds clones. It is equal only to its clones.
#[derive(Clone)]
pub struct Tokenizer {
    /// The last part of its path, which is the same on every machine.
    pub(crate) file_name: Arc<str>,
    pub(crate) inner: Arc<dyn Tokenize>,
}

impl Tokenizer {
    pub fn new(file_name: &str, inner: impl Tokenize + 'static) -> Self {
        Self { file_name: file_name.into(), inner: Arc::new(inner) }
    }
}

impl PartialEq for Tokenizer {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.inner, &other.inner)
    }
}

impl Eq for Tokenizer {}

impl Hash for Tokenizer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.file_name.hash(state);
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tokenizer").field(&self.file_name).finish()
    }
}
