//! Turns bytes into text. A byte-order mark says what the encoding is, and is not part of the text.

use std::borrow::Cow;

use encoding_rs::UTF_8;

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

    /// The text in `bytes`, with U+FFFD for those that are not valid in this encoding, and whether there were any.
    pub fn decode_lossily(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        let (text, _, is_lossy) = self.0.decode(bytes);
        (text, is_lossy)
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

/// The lines of a file's text without their ends, which are LF, CRLF or CR.
pub fn split_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split_terminator('\n').flat_map(|line| line.strip_suffix('\r').unwrap_or(line).split('\r'))
}
