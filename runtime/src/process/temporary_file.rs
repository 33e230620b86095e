//! A temporary file that is renamed into place once it is complete. An error or a signal removes it.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Interrupt, check_interrupt};

/// A process cannot be ended during a sync. Syncing this often keeps each one short, so that Ctrl-C acts quickly.
const MAX_UNSYNCED_BYTES: usize = 32 << 20;

/// The files that are neither renamed nor removed yet.
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

pub struct TemporaryFile {
    file: File,
    path: PathBuf,
    unsynced_bytes: usize,
    interrupt: Interrupt,
}

impl TemporaryFile {
    /// Creates a file with a unique name in `folder`, and the permissions that any new file gets.
    pub fn inside(folder: &Path) -> io::Result<Self> {
        Self::unique(folder, File::options())
    }

    /// As [`Self::inside`], but only its owner can open it.
    pub fn private_inside(folder: &Path) -> io::Result<Self> {
        #[cfg_attr(not(unix), expect(unused_mut))]
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        Self::unique(folder, options)
    }

    /// Opens the file at `path` with what [an earlier run left](Self::keep) in it, or creates it.
    pub fn resume(path: &Path) -> io::Result<Self> {
        Self::open(path, File::options().read(true).write(true).create(true).truncate(false))
    }

    fn unique(folder: &Path, mut options: OpenOptions) -> io::Result<Self> {
        let create = |path: &Path| Self::open(path, options.write(true).create_new(true));
        Ok(tempfile::Builder::new().prefix(".tl-").disable_cleanup(true).make_in(folder, create)?.into_file())
    }

    fn open(path: &Path, options: &OpenOptions) -> io::Result<Self> {
        let mut unfinished = unfinished();
        let file = options.open(path)?;
        unfinished.push(path.to_owned());
        Ok(Self { file, path: path.to_owned(), unsynced_bytes: 0, interrupt: Interrupt::default() })
    }

    /// Makes writes fail while this flag is raised.
    #[must_use]
    pub fn with_interrupt(mut self, interrupt: &Interrupt) -> Self {
        self.interrupt = interrupt.clone();
        self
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

    /// Leaves the incomplete file on the disk.
    pub fn keep(self) {
        unfinished().retain(|path| *path != self.path);
    }
}

impl Write for TemporaryFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        check_interrupt(&self.interrupt).map_err(io::Error::other)?;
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

impl Seek for TemporaryFile {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.file.seek(position)
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        unfinished().extract_if(.., |path| *path == self.path).for_each(remove);
    }
}

/// Removes every unfinished file. None can be created or renamed while the returned lock is held.
pub(super) fn remove_all_and_lock() -> MutexGuard<'static, Vec<PathBuf>> {
    let mut unfinished = unfinished();
    unfinished.drain(..).for_each(remove);
    unfinished
}

fn remove(path: PathBuf) {
    // The error to report is the one that left the file unfinished, not this one.
    let _ = fs::remove_file(path);
}

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}
