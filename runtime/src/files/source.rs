//! A file to read: where it is, its bytes, and errors that name it.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use memmap2::Mmap;

use super::hub;
use crate::value::{HostError, SharedBytes};

/// Where `path` is on this machine. `hf://owner/model/file` is fetched first, unless it is in the Hugging Face cache.
pub fn resolve(path: &str) -> Result<PathBuf, HostError> {
    if path.starts_with(hub::SCHEME) { hub::Hub::from_environment()?.fetch(path) } else { Ok(path.into()) }
}

/// A file, both as the program names it and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    pub(super) written: Arc<str>,
    local: Arc<Path>,
}

impl Source {
    pub(super) fn find(path: &str) -> Result<Self, HostError> {
        Ok(Self { written: path.into(), local: resolve(path)?.into() })
    }

    /// The last part of the path, which is the same on every machine.
    pub fn file_name(&self) -> &str {
        self.written.rsplit(std::path::is_separator).next().unwrap_or_default()
    }

    fn open(&self) -> Result<File, HostError> {
        // Opening a named pipe would wait for a writer.
        if !self.local.metadata().map_err(|error| self.unreadable(&error))?.is_file() {
            return Err(self.error("it is not a regular file"));
        }
        File::open(&self.local).map_err(|error| self.unreadable(&error))
    }

    pub(super) fn map(&self) -> Result<SharedBytes, HostError> {
        let file = self.open()?;
        // SAFETY: the map is read-only, and tl never writes into an existing file. As with any program that maps its
        // input, another process must not rewrite the file in place meanwhile.
        let map = unsafe { Mmap::map(&file) }.map_err(|error| self.unreadable(&error))?;
        if map.starts_with(b"version https://git-lfs") {
            return Err(self.error("it is a Git LFS pointer").with_help("`git lfs pull` fetches the real file"));
        }
        Ok(SharedBytes::from_map(map))
    }

    /// Room for `length` bytes of its data.
    pub(super) fn buffer(&self, length: usize) -> Result<Vec<u8>, HostError> {
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(length).map_err(|_| self.too_large(length))?;
        Ok(buffer)
    }

    pub(super) fn too_large(&self, length: usize) -> HostError {
        let error = self.error(&format!("there is not enough memory for its {length} bytes of data"));
        error.with_help("convert it to .safetensors, which is read in place")
    }

    /// When the file was last written, and its length.
    pub(super) fn version(&self) -> Option<(SystemTime, u64)> {
        let metadata = self.local.metadata().ok()?;
        Some((metadata.modified().ok()?, metadata.len()))
    }

    pub(super) fn damaged(&self, reason: &str) -> HostError {
        self.error(reason).with_help("download or save the file again")
    }

    pub(super) fn error(&self, reason: &str) -> HostError {
        HostError::new(format!("cannot read `{}`: {reason}", self.written))
    }

    fn unreadable(&self, error: &io::Error) -> HostError {
        if error.kind() != ErrorKind::NotFound {
            return self.error(&error.to_string());
        }
        let help = match std::env::current_dir() {
            _ if self.written.contains("://") => Some("the only addresses read are hf://owner/model/file".to_owned()),
            Ok(folder) if self.local.is_relative() => {
                Some(format!("paths are relative to the working folder, {}", folder.display()))
            }
            _ => None,
        };
        HostError { help, ..self.error("there is no such file") }
    }
}
