//! Tokenizers, from the `tokenizer.json` files of Hugging Face models.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tl_runtime::files::{Encoded, ToEncode, Tokenize, Tokenizer};
use tl_runtime::value::HostError;
use tokenizers::{Encoding, PostProcessor, TruncationParams, truncate_encodings};

use super::Source;

struct HuggingFaceTokenizer {
    inner: tokenizers::Tokenizer,
    padding_id: u32,
}

pub(super) fn open(source: &Source) -> Result<Tokenizer, HostError> {
    let invalid = |error: tokenizers::Error| {
        source.error(&format!("it is not a tokenizer: {error}")).with_help("give the model's `tokenizer.json`")
    };
    let text = source.read_text()?;
    let mut inner: tokenizers::Tokenizer = guarded(|| text.parse()).map_err(invalid)?;
    let padding_id = inner.get_padding().map_or(0, |padding| padding.pad_id);
    inner.with_padding(None).with_truncation(None).map_err(invalid)?;
    Ok(Tokenizer::new(source.file_name(), Arc::new(HuggingFaceTokenizer { inner, padding_id })))
}

impl Tokenize for HuggingFaceTokenizer {
    fn encode(&self, text: ToEncode) -> Result<Encoded, HostError> {
        let processor = self.inner.get_post_processor().filter(|_| text.adds_special_tokens);
        let special_count = processor.map_or(0, |processor| processor.added_tokens(text.pair.is_some()));
        let Some(room) = text.max_length.checked_sub(special_count) else {
            let reason =
                format!("`max_length` is {}, but the special tokens alone are {special_count}", text.max_length);
            return Err(HostError::new(reason));
        };
        let encoding = guarded(|| self.encode_within(&text, room))
            .map_err(|error| HostError::new(format!("the tokenizer cannot encode this text: {error}")))?;
        Ok(Encoded { ids: encoding.get_ids().to_vec(), type_ids: encoding.get_type_ids().to_vec() })
    }

    fn decode(&self, ids: &[u32], skips_special_tokens: bool) -> Result<String, HostError> {
        guarded(|| self.inner.decode(ids, skips_special_tokens))
            .map_err(|error| HostError::new(format!("the tokenizer cannot decode these ids: {error}")))
    }

    fn padding_id(&self) -> u32 {
        self.padding_id
    }
}

impl HuggingFaceTokenizer {
    /// The library's own truncation is a setting of the whole tokenizer, and pairs up all the pieces that it cuts off.
    fn encode_within(&self, text: &ToEncode, max_length: usize) -> tokenizers::Result<Encoding> {
        let bare = |text: &str| self.inner.encode_fast(text, false);
        let (first, mut second) = (bare(text.text)?, text.pair.map(bare).transpose()?);
        second.iter_mut().for_each(|second| second.set_type_ids(vec![1; second.len()]));
        let (mut first, mut second) =
            truncate_encodings(first, second, &TruncationParams { max_length, ..Default::default() })?;
        second.iter_mut().chain([&mut first]).for_each(|encoding| encoding.set_overflowing(Vec::new()));
        self.inner.post_process(first, second, text.adds_special_tokens)
    }
}

/// The library panics on some damaged files, which must be an error in the user's file instead.
fn guarded<T>(call: impl FnOnce() -> tokenizers::Result<T>) -> tokenizers::Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|_| Err("the file is damaged".into()))
}
