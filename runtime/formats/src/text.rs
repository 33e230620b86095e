//! Reads a file as text, within a limit on its size.

use std::borrow::Cow;

use tl_runtime::files::{Encoding, decode_text, split_lines};
use tl_runtime::value::{HostError, Strings};

use super::Source;

/// The limit on text that is held in memory whole. A table in UTF-8 is read in place, and has none.
const MAX_TEXT_FILE_BYTES: usize = 1 << 29;

impl Source {
    pub(super) fn read_text(&self) -> Result<String, HostError> {
        self.with_text(|text| Ok(text.into_owned()))
    }

    pub(super) fn read_lines(&self) -> Result<Strings, HostError> {
        self.with_text(|text| Strings::collect(split_lines(&text)))
    }

    fn with_text<T>(&self, read: impl FnOnce(Cow<str>) -> Result<T, HostError>) -> Result<T, HostError> {
        let bytes = self.map()?;
        if bytes.len() > MAX_TEXT_FILE_BYTES {
            return Err(self.too_much_text());
        }
        read(decode_text(&bytes).map_err(|reason| self.not_text(&reason))?)
    }

    /// The text in the file's `bytes`, with U+FFFD for those that are not valid in the encoding, and whether any are not.
    pub(super) fn decode_lossily<'a>(
        &self,
        bytes: &'a [u8],
        encoding: Encoding,
    ) -> Result<(Cow<'a, str>, bool), HostError> {
        if bytes.len() > MAX_TEXT_FILE_BYTES && (encoding != Encoding::default() || str::from_utf8(bytes).is_err()) {
            return Err(self.too_much_text());
        }
        Ok(encoding.decode_lossily(bytes))
    }

    pub(super) fn not_text(&self, reason: &str) -> HostError {
        self.error(reason).with_help("save the file as UTF-8")
    }

    fn too_much_text(&self) -> HostError {
        let error = self.error(&format!("it has more than {} MiB of text", MAX_TEXT_FILE_BYTES >> 20));
        error.with_help("pipe it into `lines(\"-\")`, or split it; a table in UTF-8 may be of any size")
    }
}
