//! A file that takes its real name only once it is whole. Neither a failure nor Ctrl-C leaves it behind.

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::interrupt;

/// A process cannot end while it waits for the disk, so it never lets more than this pile up.
const MAX_UNSYNCED_BYTES: usize = 32 << 20;

static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub(crate) struct Scratch {
    file: File,
    path: PathBuf,
    unsynced_bytes: usize,
}

impl Scratch {
    /// With a name that no other file in `folder` has.
    pub fn inside(folder: &Path) -> io::Result<Self> {
        let create = |path: &Path| Self::create(path, |path| File::create_new(path));
        Ok(tempfile::Builder::new().prefix(".tl-").disable_cleanup(true).make_in(folder, create)?.into_file())
    }

    /// In place of whatever is at `path`.
    pub fn at(path: &Path) -> io::Result<Self> {
        Self::create(path, |path| File::create(path))
    }

    fn create(path: &Path, open: fn(&Path) -> io::Result<File>) -> io::Result<Self> {
        let mut unfinished = unfinished();
        let file = open(path)?;
        unfinished.push(path.to_owned());
        Ok(Self { file, path: path.to_owned(), unsynced_bytes: 0 })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn rename(self, target: &Path) -> io::Result<()> {
        let mut unfinished = unfinished();
        fs::rename(&self.path, target)?;
        unfinished.retain(|path| *path != self.path);
        Ok(())
    }
}

impl Write for Scratch {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        interrupt::check().map_err(io::Error::other)?;
        if self.unsynced_bytes == MAX_UNSYNCED_BYTES {
            self.file.sync_data()?;
            self.unsynced_bytes = 0;
        }
        let room = MAX_UNSYNCED_BYTES - self.unsynced_bytes;
        self.file.write(&bytes[..bytes.len().min(room)]).inspect(|written| self.unsynced_bytes += written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Seek for Scratch {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        unfinished().extract_if(.., |path| *path == self.path).for_each(remove);
    }
}

/// Removes every unfinished file. None is made or renamed while the result is held.
pub(crate) fn remove_all_and_lock() -> MutexGuard<'static, Vec<PathBuf>> {
    let mut unfinished = unfinished();
    unfinished.drain(..).for_each(remove);
    unfinished
}

fn remove(path: PathBuf) {
    // Whatever kept the file from being finished is the thing to report.
    let _ = fs::remove_file(path);
}

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}
