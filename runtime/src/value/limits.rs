//! The limits that hold both for constants and for what a run or a file gives.

use std::io::{self, Write};

use super::HostError;

/// In one list, record or JSON file, at all depths.
pub const MAX_ITEMS: usize = 1 << 22;
/// In bytes.
pub const MAX_STRING_BYTES: usize = 1 << 28;

pub fn check_text_length(bytes: usize) -> Result<(), HostError> {
    if bytes <= MAX_STRING_BYTES {
        return Ok(());
    }
    let error = HostError::new(format!("a string holds at most {} MiB", MAX_STRING_BYTES >> 20));
    Err(error.with_help("keep this much text in a `u8` tensor, or work on it in parts"))
}

/// A string that is being written. A write that would take it past the limit fails.
#[derive(Default)]
pub struct BoundedText {
    bytes: Vec<u8>,
    refusal: Option<HostError>,
}

impl BoundedText {
    /// The text that `write` gives, which must be UTF-8.
    pub fn written_by(write: impl FnOnce(&mut Self) -> io::Result<()>) -> Result<String, HostError> {
        let mut text = Self::default();
        match write(&mut text) {
            Ok(()) => Ok(String::from_utf8(text.bytes).expect("only text is written")),
            Err(error) => Err(text.refusal.unwrap_or_else(|| HostError::new(error.to_string()))),
        }
    }
}

impl Write for BoundedText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(refusal) = check_text_length(self.bytes.len() + bytes.len()) {
            self.refusal = Some(refusal);
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
