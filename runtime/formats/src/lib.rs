//! The real disk and the Hugging Face Hub, behind [`tl_runtime::files::Files`], with a module for each file format.
//!
//! This is a crate of its own so that the compiler and the runtime need no TLS, image codecs or tokenizers.
//! It is internal to tl: nothing in it is promised to stay as it is.

#[cfg(unix)]
mod bus_error;
mod disk;
mod hub;
mod image;
mod items;
mod json;
mod load;
mod mapped;
mod npy;
mod npz;
mod paths;
mod permissions;
mod replace;
mod safetensors;
mod save;
mod source;
mod stamp;
mod table;
mod text;
mod tokenizer;
mod widen;

pub use disk::{Access, Disk};
pub use mapped::Mappings;
pub use paths::is_same_file;

use items::{Item, Items, element_count, unknown_dtype};
use source::Source;
