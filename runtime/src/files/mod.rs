//! The one way in which the compiler and a machine reach files and the hub, and the data that passes through it.
//!
//! The compiler takes the types in a file from [`Files::inspect`]. The run opens the file again, and checks each item
//! against what the compiler asked for in a [`Load`]. The `tl-formats` crate implements this for the real disk and hub.

mod chart;
mod contents;
mod format;
mod load;
mod save;
mod text;
mod tokenizer;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use chart::Chart;
pub use contents::{COMPLEX_PARTS, Contents, Json, StoredType};
pub use format::{Format, MAX_JPEG_SIDE, MAX_PIXELS, SAFETENSORS_METADATA, UNPICKLE};
pub use load::{Column, DecimalMark, Expected, Extent, Fields, Load, TableOptions};
pub(crate) use save::save;
pub use save::{LeafType, Save, Saved, cannot_save, check_save, shape_text};
pub use text::{Encoding, decode_text, split_lines};
pub use tokenizer::{ChatTemplate, Encoded, RenderChat, ToEncode, Tokenize, Tokenizer};

use crate::value::{HostError, HostResults, HostValue, Strings, Tree};

const NO_ACCESS: &str = "this program has no access to files";

/// The files of a machine that was given none.
pub(crate) struct NoFiles;

impl Files for NoFiles {}

fn cannot_read(path: &str) -> HostError {
    HostError::new(format!("cannot read `{path}`: {NO_ACCESS}"))
}

/// Paths are as the program writes them, so those of data may be `hf://` addresses. Where a method is not implemented,
/// nothing exists and nothing can be saved.
pub trait Files {
    /// Opens a source file that a program imports.
    fn open_source(&self, _path: &Path) -> io::Result<Box<dyn Read + '_>> {
        Err(io::Error::other(NO_ACCESS))
    }

    /// A path that is the same for every way to name one file, which may not exist yet.
    fn canonical_path(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }

    /// Whether there is a file or folder at the path.
    fn exists(&self, _path: &str) -> Result<bool, HostError> {
        Ok(false)
    }

    /// The paths that match, sorted.
    fn glob(&self, _pattern: &str) -> Result<Strings, HostError> {
        Ok(Strings::default())
    }

    /// Reads what `load(path)` needs at compile time.
    fn inspect(&self, path: &str, _options: &TableOptions) -> Result<Contents, HostError> {
        Err(cannot_read(path))
    }

    /// Reads one item, and fails unless it is as `load` expects. `sizes` has an int for each [`Extent::Given`]. The
    /// results are an int for each [`Extent::Found`], and then the item.
    fn load(&self, path: &str, _load: &Load, _sizes: &[HostValue]) -> Result<HostResults, HostError> {
        Err(cannot_read(path))
    }

    /// As [`Self::load`], from the text of a JSON file.
    fn parse_json(&self, _text: &Arc<str>, _load: &Load, _sizes: &[HostValue]) -> Result<HostResults, HostError> {
        Err(HostError::new("this program has no reader for JSON"))
    }

    fn lines(&self, path: &str) -> Result<Strings, HostError> {
        Err(cannot_read(path))
    }

    /// Creates, replaces or adds to a file, with a value that [`check_save`] has accepted.
    fn save(&self, path: &str, _format: Format, _value: &Tree<HostValue>, _appends: bool) -> Result<(), HostError> {
        Err(cannot_save(path, NO_ACCESS))
    }

    fn plot(&self, path: &str, _chart: &Chart) -> Result<(), HostError> {
        Err(cannot_save(path, NO_ACCESS))
    }

    fn open_tokenizer(&self, path: &str) -> Result<Tokenizer, HostError> {
        Err(cannot_read(path))
    }

    /// The template beside the tokenizer at this path.
    fn open_chat_template(&self, path: &str) -> Result<ChatTemplate, HostError> {
        Err(cannot_read(path))
    }

    /// Fails if a text or JSON file has been saved to since it was last inspected.
    fn check_unsaved(&self, _path: &str) -> Result<(), HostError> {
        Ok(())
    }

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
