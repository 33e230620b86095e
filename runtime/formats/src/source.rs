//! A file to read: where it is, its bytes, and errors that name it.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tl_runtime::value::{HostError, SharedBytes};

use super::mapped::MappedFile;
use super::stamp::Stamp;

/// A file up to this size is read into memory, where no other program can change it. A larger one is mapped.
const MAX_BYTES_READ: u64 = 8 << 20;

/// A file, both as the program names it and where it is.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) written: Arc<str>,
    local: Arc<Path>,
    /// What it held when it was [pinned](Self::pinned), which every read then gives.
    pinned: Option<(SharedBytes, Option<Stamp>)>,
}

impl Source {
    pub(super) fn new(written: &str, local: PathBuf) -> Self {
        Self { written: written.into(), local: local.into(), pinned: None }
    }

    /// The same file as it is now, whatever becomes of it.
    pub(super) fn pinned(self) -> Result<Self, HostError> {
        let version = self.version();
        Ok(Self { pinned: Some((self.map()?, version)), ..self })
    }

    /// The last part of the path, which is the same on every machine.
    pub(super) fn file_name(&self) -> &str {
        self.written.rsplit(std::path::is_separator).next().unwrap_or_default()
    }

    fn open(&self) -> Result<File, HostError> {
        // Opening a named pipe would wait for a writer.
        if !self.local.metadata().map_err(|error| self.unreadable(&error))?.is_file() {
            return Err(self.error("it is not a regular file"));
        }
        File::open(&self.local).map_err(|error| self.unreadable(&error))
    }

    /// The file's bytes. If it is mapped and then changes, the run fails before it shows anything computed from them.
    pub(super) fn map(&self) -> Result<SharedBytes, HostError> {
        if let Some((bytes, _)) = &self.pinned {
            return Ok(bytes.clone());
        }
        let file = self.open()?;
        let stamp = self.stamp(&file)?;
        let bytes = if stamp.length <= MAX_BYTES_READ {
            self.read_whole(&file, stamp)?.into()
        } else {
            let mapped = MappedFile::open(file, stamp, &self.local, &self.written);
            SharedBytes::mapped(mapped.map_err(|error| self.unreadable(&error))?)
        };
        if bytes.starts_with(b"version https://git-lfs") {
            return Err(self.error("it is a Git LFS pointer").with_help("`git lfs pull` fetches the real file"));
        }
        Ok(bytes)
    }

    fn read_whole(&self, file: &File, stamp: Stamp) -> Result<Vec<u8>, HostError> {
        let mut bytes = self.buffer(stamp.length as usize)?;
        file.take(stamp.length).read_to_end(&mut bytes).map_err(|error| self.unreadable(&error))?;
        if self.stamp(file)?.shows_write_since(&stamp) {
            return Err(self.error("it changed while it was read").with_help("wait until its writer has finished"));
        }
        Ok(bytes)
    }

    fn stamp(&self, file: &File) -> Result<Stamp, HostError> {
        file.metadata().map(|metadata| Stamp::of(&metadata)).map_err(|error| self.unreadable(&error))
    }

    /// An empty vector with room for `length` bytes of the file's data.
    pub(super) fn buffer(&self, length: usize) -> Result<Vec<u8>, HostError> {
        let mut buffer = Vec::new();
        buffer.try_reserve_exact(length).map_err(|_| self.too_large(length))?;
        Ok(buffer)
    }

    pub(super) fn too_large(&self, length: usize) -> HostError {
        let error = self.error(&format!("there is not enough memory for its {length} bytes of data"));
        error.with_help("convert it to .safetensors, which is read in place")
    }

    /// A stamp that changes when the file is written to or replaced.
    pub(super) fn version(&self) -> Option<Stamp> {
        match self.pinned {
            Some((_, version)) => version,
            None => self.local.metadata().ok().map(|metadata| Stamp::of(&metadata)),
        }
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
