//! Tokenizers and chat templates, as the compiler and plans hold them.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::value::{HostError, HostValue, Tree};

pub type Tokenizer = Opened<dyn Tokenize>;
pub type ChatTemplate = Opened<dyn RenderChat>;

/// Converts between text and token ids. The padding and truncation that its file asks for do not apply.
pub trait Tokenize: Send + Sync {
    fn encode(&self, text: ToEncode) -> Result<Encoded, HostError>;

    /// Skips the ids that are not in the vocabulary.
    fn decode(&self, ids: &[u32], skips_special_tokens: bool) -> Result<String, HostError>;

    fn padding_id(&self) -> u32;
}

pub struct ToEncode<'a> {
    pub text: &'a str,
    pub pair: Option<&'a str>,
    /// Whether to add those that the model expects around the text.
    pub adds_special_tokens: bool,
    /// It counts the special tokens too. The longer of the two texts is cut first, at its end.
    pub max_length: usize,
}

#[derive(Clone, Default)]
pub struct Encoded {
    pub ids: Vec<u32>,
    pub type_ids: Vec<u32>,
}

pub trait RenderChat: Send + Sync {
    /// `messages` is a list of records, or a record of `str[n]` of one length.
    fn render(&self, messages: &Tree<HostValue>, adds_generation_prompt: bool) -> Result<String, HostError>;
}

/// A handle to what the compiler has opened. The plan holds clones, and it is equal only to those.
pub struct Opened<T: ?Sized> {
    /// The last part of its path, which is the same on every machine.
    pub(crate) file_name: Arc<str>,
    inner: Arc<T>,
}

impl<T: ?Sized> Opened<T> {
    pub fn new(file_name: &str, inner: Arc<T>) -> Self {
        Self { file_name: file_name.into(), inner }
    }
}

impl<T: ?Sized> Deref for Opened<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T: ?Sized> Clone for Opened<T> {
    fn clone(&self) -> Self {
        Self { file_name: self.file_name.clone(), inner: self.inner.clone() }
    }
}

impl<T: ?Sized> PartialEq for Opened<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.inner, &other.inner)
    }
}

impl<T: ?Sized> Eq for Opened<T> {}

impl<T: ?Sized> Hash for Opened<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.file_name.hash(state);
    }
}

impl<T: ?Sized> fmt::Debug for Opened<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Opened").field(&self.file_name).finish()
    }
}
