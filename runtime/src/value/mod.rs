//! Numbers, strings and tensors as the host holds them, how they print, and the error type of host operations.

mod error;
mod format;
mod limits;
mod plain;
pub(crate) mod show;
mod tensor;

pub use error::HostError;
pub use format::FormatSpec;
pub use limits::{MAX_ITEMS, MAX_STRING_BYTES, check_text_length};
pub(crate) use plain::truncated;
pub use plain::{Constant, HostResults, HostValue, Kind};
pub use show::EDGE;
pub use tensor::{HostTensor, Literal, SharedBytes, element_bits};
