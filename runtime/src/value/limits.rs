//! The limits that hold both for constants and for what a run or a file gives.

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
