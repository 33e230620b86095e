//! Compiled kernels on disk. Whatever goes wrong with the folder or a file in it costs a compilation, and no more.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use super::locate::variable;
use crate::process::TemporaryFile;

/// Past this size, the entries that have gone unused for longest are deleted.
const MAX_BYTES: u64 = 1 << 30;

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
    /// Whether it has been written to since it was last trimmed.
    has_grown: AtomicBool,
}

impl Cache {
    pub fn of_user() -> Self {
        let root = variable("TL_CACHE_DIR").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("tl")));
        Self { folder: root.map(|root| root.join("kernels")), has_grown: AtomicBool::new(false) }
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
        let path = self.folder.as_ref()?.join(key.file_name());
        let contents = fs::read(&path).ok()?;
        // The time of the last change stands for that of the last use, which many file systems do not keep.
        _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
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
        self.has_grown.store(true, Ordering::Relaxed);
    }

    /// Keeps the folder within its size. It deletes only files that have an entry's name.
    pub fn trim(&self) {
        let Some(folder) = self.folder.as_ref().filter(|_| self.has_grown.swap(false, Ordering::Relaxed)) else {
            return;
        };
        let is_entry = |name: &[u8]| name.len() == 2 * size_of::<Key>() && name.iter().all(u8::is_ascii_hexdigit);
        let files =
            folder.read_dir().into_iter().flatten().flatten().filter(|it| is_entry(it.file_name().as_encoded_bytes()));
        let mut entries = Vec::from_iter(files.filter_map(|file| Some((file.metadata().ok()?, file.path()))));
        entries.sort_by_key(|(metadata, _)| Reverse(metadata.modified().ok()));
        let mut bytes = 0;
        for (metadata, path) in entries {
            bytes += metadata.len();
            if bytes > MAX_BYTES {
                _ = fs::remove_file(path);
            }
        }
    }
}
