//! Tokenizers, from the `tokenizer.json` files of Hugging Face models.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tl_runtime::files::{Tokenize, Tokenizer};
use tl_runtime::value::HostError;

use super::Source;

struct HuggingFaceTokenizer(tokenizers::Tokenizer);

pub(super) fn open(source: &Source) -> Result<Tokenizer, HostError> {
    let invalid = |error: tokenizers::Error| {
        source.error(&format!("it is not a tokenizer: {error}")).with_help("give the model's `tokenizer.json`")
    };
    let text = source.read_text()?;
    let mut inner: tokenizers::Tokenizer = guarded(|| text.parse()).map_err(invalid)?;
    inner.with_padding(None).with_truncation(None).map_err(invalid)?;
    Ok(Tokenizer::new(source.file_name(), HuggingFaceTokenizer(inner)))
}

impl Tokenize for HuggingFaceTokenizer {
    fn encode(&self, text: &str) -> Result<Vec<u32>, HostError> {
        match guarded(|| self.0.encode_fast(text, true)) {
            Ok(encoding) => Ok(encoding.get_ids().to_vec()),
            Err(error) => Err(HostError::new(format!("the tokenizer cannot encode this text: {error}"))),
        }
    }

    fn decode(&self, ids: &mut dyn Iterator<Item = i64>) -> Result<String, HostError> {
        // The library would silently skip an unknown id.
        let known = |id: i64| {
            u32::try_from(id).ok().filter(|id| self.0.id_to_token(*id).is_some()).ok_or_else(|| {
                let size = self.0.get_vocab_size(true);
                HostError::new(format!("token id {id} is not in the tokenizer's vocabulary of {size} tokens"))
            })
        };
        let ids: Vec<u32> = ids.map(known).collect::<Result<_, _>>()?;
        guarded(|| self.0.decode(&ids, false))
            .map_err(|error| HostError::new(format!("the tokenizer cannot decode these ids: {error}")))
    }
}

/// The library panics on some damaged files, which must be an error in the user's file instead.
fn guarded<T>(call: impl FnOnce() -> tokenizers::Result<T>) -> tokenizers::Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err("the file is damaged".into()))
}
