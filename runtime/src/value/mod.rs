//! Numbers, strings and tensors as the host holds them, how they print, and the error type of host operations.

mod error;
mod format;
mod json;
mod limits;
mod plain;
pub(crate) mod show;
mod strings;
mod tensor;
mod tree;

pub use error::HostError;
pub use format::FormatSpec;
pub use json::{to_json, write_json};
pub use limits::{BoundedText, MAX_ITEMS, MAX_STRING_BYTES, check_text_length};
pub(crate) use plain::truncated;
pub use plain::{Constant, HostResults, HostValue, Kind};
pub use show::{EDGE, excerpt};
pub use strings::{MAX_STRINGS, Strings, StringsBuilder};
pub use tensor::{HostTensor, Literal, SharedBytes, element_bits};
pub use tree::{Outline, Tree};
