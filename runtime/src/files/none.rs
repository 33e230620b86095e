//! The files of a machine that was given none.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Contents, Files, Format, Load, TableOptions, Tokenizer, cannot_save};
use crate::value::{HostError, HostResults, HostTensor, HostValue};

const REASON: &str = "this program has no access to files";

/// Nothing exists, and nothing can be saved.
pub struct NoFiles;

impl Files for NoFiles {
    fn open_source(&self, _: &Path) -> io::Result<Box<dyn Read + '_>> {
        Err(io::Error::other(REASON))
    }

    fn canonical_path(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }

    fn exists(&self, _: &str) -> Result<bool, HostError> {
        Ok(false)
    }

    fn inspect(&self, path: &str, _: &TableOptions) -> Result<Contents, HostError> {
        Err(cannot_read(path))
    }

    fn load(&self, path: &str, _: &Load, _: &[HostValue]) -> Result<HostResults, HostError> {
        Err(cannot_read(path))
    }

    fn save(&self, path: &str, _: Format, _: Vec<(&str, HostTensor)>) -> Result<(), HostError> {
        Err(cannot_save(path, REASON))
    }

    fn open_tokenizer(&self, path: &str) -> Result<Tokenizer, HostError> {
        Err(cannot_read(path))
    }
}

fn cannot_read(path: &str) -> HostError {
    HostError::new(format!("cannot read `{path}`: {REASON}"))
}
