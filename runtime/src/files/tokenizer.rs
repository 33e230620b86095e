//! Tokenizers, from the `tokenizer.json` files of Hugging Face models.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Source;
use crate::value::HostError;

/// A handle to a tokenizer that never pads or truncates. The compiler opens it, and the plan holds clones.
///
/// Two are equal when they come from the same file.
#[derive(Clone)]
pub struct Tokenizer {
    source: Source,
    inner: Arc<tokenizers::Tokenizer>,
}

impl Tokenizer {
    pub fn open(path: &str) -> Result<Self, HostError> {
        let source = Source::find(path)?;
        let invalid = |error: tokenizers::Error| {
            source.error(&format!("it is not a tokenizer: {error}")).with_help("give the model's `tokenizer.json`")
        };
        let text = source.read_text()?;
        let mut inner: tokenizers::Tokenizer = guarded(|| text.parse()).map_err(invalid)?;
        inner.with_padding(None).with_truncation(None).map_err(invalid)?;
        Ok(Self { source, inner: Arc::new(inner) })
    }

    pub(crate) fn source(&self) -> &Source {
        &self.source
    }

    /// The ids of `text`, with the special tokens that the model expects around it.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>, HostError> {
        match guarded(|| self.inner.encode_fast(text, true)) {
            Ok(encoding) => Ok(encoding.get_ids().to_vec()),
            Err(error) => Err(HostError::new(format!("the tokenizer cannot encode this text: {error}"))),
        }
    }

    pub(crate) fn decode(&self, ids: impl Iterator<Item = i64>) -> Result<String, HostError> {
        // The library would silently skip an unknown id.
        let known = |id: i64| {
            u32::try_from(id).ok().filter(|id| self.inner.id_to_token(*id).is_some()).ok_or_else(|| {
                let size = self.inner.get_vocab_size(true);
                HostError::new(format!("token id {id} is not in the tokenizer's vocabulary of {size} tokens"))
            })
        };
        let ids: Vec<u32> = ids.map(known).collect::<Result<_, _>>()?;
        guarded(|| self.inner.decode(&ids, false))
            .map_err(|error| HostError::new(format!("the tokenizer cannot decode these ids: {error}")))
    }
}

/// The library panics on some damaged files, which must be an error in the user's file instead.
fn guarded<T>(call: impl FnOnce() -> tokenizers::Result<T>) -> tokenizers::Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err("the file is damaged".into()))
}

impl PartialEq for Tokenizer {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Eq for Tokenizer {}

impl Hash for Tokenizer {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.source.hash(state);
    }
}

impl fmt::Debug for Tokenizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Tokenizer").field(&self.source.written).finish()
    }
}
