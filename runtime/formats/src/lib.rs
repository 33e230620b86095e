//! The real disk and the Hugging Face Hub, behind [`tl_runtime::files::Files`], with a module for each file format.
//!
//! This is a crate of its own so that the compiler and the runtime need no TLS, image codecs or tokenizers.
//! It is internal to tl: nothing in it is promised to stay as it is.

mod append;
mod audio;
#[cfg(unix)]
mod bus_error;
mod chart;
mod chat;
mod disk;
mod glob;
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
mod rows;
mod safetensors;
mod save;
mod snapshot;
mod source;
mod stamp;
mod table;
mod text;
mod tokenizer;
mod widen;

pub use disk::{Access, Disk, NOT_DOWNLOADED};
pub use mapped::Mappings;
pub use paths::is_same_file;
pub use replace::replace;
pub use snapshot::Snapshot;

use items::{Item, Items, check_columns, element_count, exact_bits, unknown_dtype};
use source::Source;
