//! Turns bytes into text. A byte-order mark says what the encoding is, and is not part of the text.

use std::borrow::Cow;

use encoding_rs::UTF_8;

use super::Source;
use crate::value::HostError;

/// The limit on text that is held in memory whole. A table in UTF-8 is read in place, and has none.
const MAX_TEXT_FILE_BYTES: usize = 1 << 29;

/// A text encoding, which is UTF-8 by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding(&'static encoding_rs::Encoding);

impl Default for Encoding {
    fn default() -> Self {
        Self(UTF_8)
    }
}

impl Encoding {
    /// Takes the web's names, and Python's spellings of them, such as `latin-1`, `utf-8-sig` and `utf-16-le`.
    pub fn named(name: &str) -> Option<Self> {
        let plain = name.to_lowercase().replace('_', "-").replace("-sig", "").replace("16-", "16");
        let spellings = [name, &plain, &plain.replace('-', "")];
        spellings.iter().find_map(|name| encoding_rs::Encoding::for_label_no_replacement(name.as_bytes())).map(Self)
    }
}

/// The text in `bytes`, or a sentence that says which line is not text.
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    match UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (text, encoding, true) => {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
            Err(format!("line {line} is not {} text", encoding.name()))
        }
    }
}

impl Source {
    pub(super) fn read_text(&self) -> Result<String, HostError> {
        let bytes = self.map()?;
        if bytes.len() > MAX_TEXT_FILE_BYTES {
            return Err(self.too_much_text());
        }
        let text = decode_text(&bytes).map_err(|reason| self.error(&reason).with_help("save the file as UTF-8"))?;
        Ok(text.into_owned())
    }

    /// The text in the file's `bytes`, with U+FFFD for those that are not valid in the encoding.
    pub(super) fn decode_lossily<'a>(&self, bytes: &'a [u8], encoding: Encoding) -> Result<Cow<'a, str>, HostError> {
        if bytes.len() > MAX_TEXT_FILE_BYTES && (encoding.0 != UTF_8 || str::from_utf8(bytes).is_err()) {
            return Err(self.too_much_text());
        }
        Ok(encoding.0.decode(bytes).0)
    }

    fn too_much_text(&self) -> HostError {
        let error = self.error(&format!("it has more than {} MiB of text", MAX_TEXT_FILE_BYTES >> 20));
        error.with_help("split it, or save its bytes as .npy; a table in UTF-8 may be of any size")
    }
}
