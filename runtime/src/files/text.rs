//! A file's bytes as text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8};

use super::Source;
use crate::value::HostError;

/// Of text that is held in memory whole. A table in UTF-8 is read in place.
const MAX_TEXT_FILE_BYTES: usize = 1 << 29;

impl Source {
    /// The file's text, without a byte-order mark. It is UTF-8, or UTF-16 if it has that mark.
    pub(super) fn read_text(&self) -> Result<String, HostError> {
        let bytes = self.map()?;
        self.check_text_length(&bytes)?;
        Ok(self.decode(&bytes, None)?.into_owned())
    }

    /// `legacy` is the encoding of text that has no byte-order mark and is not UTF-8.
    pub(super) fn decode<'a>(
        &self,
        bytes: &'a [u8],
        legacy: Option<&'static Encoding>,
    ) -> Result<Cow<'a, str>, HostError> {
        let (marked, start) = Encoding::for_bom(bytes).unzip();
        let bytes = &bytes[start.unwrap_or(0)..];
        if let (None | Some("UTF-8"), Ok(text)) = (marked.map(Encoding::name), str::from_utf8(bytes)) {
            return Ok(text.into());
        }
        self.check_text_length(bytes)?;
        let encoding = marked.or(legacy).unwrap_or(UTF_8);
        let (text, is_damaged) = encoding.decode_without_bom_handling(bytes);
        if is_damaged {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
            let error = self.error(&format!("line {line} is not {} text", encoding.name()));
            return Err(error.with_help("save the file as UTF-8"));
        }
        Ok(text)
    }

    fn check_text_length(&self, bytes: &[u8]) -> Result<(), HostError> {
        if bytes.len() <= MAX_TEXT_FILE_BYTES {
            return Ok(());
        }
        let error = self.error(&format!("it has more than {} MiB of text", MAX_TEXT_FILE_BYTES >> 20));
        Err(error.with_help("split it, or save its bytes as .npy; a table in UTF-8 may be of any size"))
    }
}
