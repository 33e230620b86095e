//! Compiled kernels on disk. Whatever goes wrong with the folder or a file in it costs a compilation, and no more.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::locate::variable;
use crate::process::TemporaryFile;

/// A hash of everything that decides what the compiler gives.
pub struct Key([u8; 32]);

impl Key {
    pub fn of(parts: &[&str]) -> Self {
        Self(Sha256::digest(parts.join("\0")).into())
    }

    /// The checksum covers the key too, so that an intact file under the wrong name is not used.
    fn checksum(&self, image: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(self.0).chain_update(image).finalize().into()
    }

    fn file_name(&self) -> String {
        self.0.iter().map(|byte| format!("{byte:02x}")).collect()
    }
}

/// A file for each key, which holds a checksum and then the image.
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    pub fn of_user() -> Self {
        let root = variable("TL_CACHE_DIR").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("tl")));
        Self { folder: root.map(|root| root.join("kernels")) }
    }

    /// The folder, if files can be written there. The error is worded for the user.
    pub fn writable_folder(self) -> Result<PathBuf, String> {
        let folder = self.folder.ok_or("there is no home folder")?;
        match fs::create_dir_all(&folder).and_then(|()| TemporaryFile::inside(&folder)) {
            Ok(_) => Ok(folder),
            Err(cause) => Err(format!("{} cannot be written: {cause}", folder.display())),
        }
    }

    pub fn read(&self, key: &Key) -> Option<Vec<u8>> {
        let contents = fs::read(self.folder.as_ref()?.join(key.file_name())).ok()?;
        let (checksum, image) = contents.split_first_chunk()?;
        (*checksum == key.checksum(image)).then(|| image.to_vec())
    }

    pub fn write(&self, key: &Key, image: &[u8]) {
        // Renaming a finished file into place lets processes share the folder.
        let write = |folder: &PathBuf| -> io::Result<()> {
            fs::create_dir_all(folder)?;
            let mut file = TemporaryFile::inside(folder)?;
            file.write_all(&[&key.checksum(image), image].concat())?;
            file.rename(&folder.join(key.file_name()))
        };
        _ = self.folder.as_ref().map(write);
    }
}
