//! The one way in which the compiler and a machine reach files and the hub, and the data that passes through it.
//!
//! The compiler takes the types in a file from [`Files::inspect`]. The run opens the file again, and checks each item
//! against what the compiler asked for in a [`Load`]. The `tl-formats` crate implements this for the real disk and hub.

mod contents;
mod format;
mod load;
mod none;
mod save;
mod text;
mod tokenizer;

use std::io::{self, Read};
use std::path::{Path, PathBuf};

pub use contents::{Contents, Json, StoredType};
pub use format::{Format, MAX_JPEG_SIDE, MAX_PIXELS, SAFETENSORS_METADATA, UNPICKLE};
pub use load::{Column, DecimalMark, Expected, Extent, Load, TableOptions};
pub(crate) use none::NoFiles;
pub(crate) use save::save;
pub use save::{Saved, cannot_save, check_save, shape_text};
pub use text::{Encoding, decode_text};
pub use tokenizer::{Tokenize, Tokenizer};

use crate::value::{HostError, HostResults, HostTensor, HostValue};

/// Paths are as the program writes them, so those of data may be `hf://` addresses.
pub trait Files {
    /// Opens a source file that a program imports.
    fn open_source(&self, path: &Path) -> io::Result<Box<dyn Read + '_>>;

    /// A path that is the same for every way to name one file, which may not exist yet.
    fn canonical_path(&self, path: &Path) -> PathBuf;

    /// Whether there is a file or folder at `path`.
    fn exists(&self, path: &str) -> Result<bool, HostError>;

    /// Reads what `load(path)` needs at compile time.
    fn inspect(&self, path: &str, options: &TableOptions) -> Result<Contents, HostError>;

    /// Reads one item, and fails unless it is as `load` expects. `sizes` has an int for each [`Extent::Given`]. The
    /// results are an int for each [`Extent::Found`], and then the item.
    fn load(&self, path: &str, load: &Load, sizes: &[HostValue]) -> Result<HostResults, HostError>;

    /// Creates or replaces a file with tensors that [`check_save`] has accepted. In a format without names, the one
    /// tensor has the empty name.
    fn save(&self, path: &str, format: Format, tensors: Vec<(&str, HostTensor)>) -> Result<(), HostError>;

    fn open_tokenizer(&self, path: &str) -> Result<Tokenizer, HostError>;

    /// Fails if loaded bytes that this run has read have changed, as those of a mapped file can. It is called before
    /// anything is printed.
    fn check_unchanged(&self) -> Result<(), HostError> {
        Ok(())
    }

    /// As [`Self::check_unchanged`], at the end of a run. The next run does not inherit the failure.
    fn end_run(&self) -> Result<(), HostError> {
        Ok(())
    }

    /// Closes the files that no tensor needs.
    fn close_unused(&self) {}
}
