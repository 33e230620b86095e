//! One repository's folder in the Hugging Face cache, laid out and locked as `huggingface_hub` does it.
//!
//! ```text
//! models--owner--name/
//!     refs/REVISION             holds the commit to which a branch or tag is pinned
//!     snapshots/COMMIT/FILE     links to a blob
//!     blobs/ETAG                holds the data
//!     blobs/ETAG.incomplete     holds the start of the data, from which a download resumes
//! ```

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tl_runtime::Interrupt;
use tl_runtime::process::TemporaryFile;

use super::address::Address;
use super::failure::Failure;
use super::is_hash;
use super::request::Metadata;
use super::wait::wait_for;

/// The place in the cache of one file at one revision.
pub(super) struct CacheEntry<'a> {
    folder: PathBuf,
    locks: PathBuf,
    address: &'a Address<'a>,
}

impl<'a> CacheEntry<'a> {
    pub(super) fn new(cache: &Path, address: &'a Address) -> Self {
        let name = address.folder_name();
        Self { folder: cache.join(&name), locks: cache.join(".locks").join(name), address }
    }

    /// The commit that the address names, or else the one from which its revision's files were last fetched.
    pub(super) fn pinned_commit(&self) -> Option<String> {
        if self.address.names_commit() {
            return Some(self.address.revision.clone());
        }
        let commit = fs::read_to_string(self.reference()).ok()?;
        Some(commit.trim().to_owned()).filter(|commit| is_hash(commit))
    }

    pub(super) fn cached(&self) -> Option<PathBuf> {
        Some(self.snapshot(&self.pinned_commit()?)).filter(|file| file.is_file())
    }

    fn reference(&self) -> PathBuf {
        self.folder.join("refs").join(&self.address.revision)
    }

    fn snapshot(&self, commit: &str) -> PathBuf {
        self.folder.join("snapshots").join(commit).join(self.address.file)
    }

    /// Adds the file to the cache, and pins its revision. `download` is called unless the data is there already.
    pub(super) fn store(
        &self,
        Metadata { commit, etag, .. }: &Metadata,
        interrupt: &Interrupt,
        download: impl FnOnce(&mut TemporaryFile) -> Result<(), Failure>,
    ) -> Result<PathBuf, Failure> {
        let _lock = self.lock(etag, interrupt)?;
        let blob = self.folder.join("blobs").join(etag);
        if !blob.is_file() {
            write_blob(&blob, interrupt, download)?;
        }
        let snapshot = self.snapshot(commit);
        if !snapshot.is_file() {
            self.link(&snapshot, etag)?;
        }
        if self.pinned_commit().as_ref() != Some(commit) {
            self.pin(commit)?;
        }
        Ok(snapshot)
    }

    fn pin(&self, commit: &str) -> io::Result<()> {
        let (reference, mut file) = (self.reference(), TemporaryFile::inside(&self.folder)?);
        create_parent(&reference)?;
        file.write_all(commit.as_bytes())?;
        file.file().sync_data()?;
        file.rename(&reference)
    }

    /// Waits for any other process that is downloading the same data.
    fn lock(&self, etag: &str, interrupt: &Interrupt) -> io::Result<File> {
        fs::create_dir_all(&self.locks)?;
        let lock = File::create(self.locks.join(format!("{etag}.lock")))?;
        let locked = wait_for(interrupt, move || match lock.lock() {
            Err(error) if error.kind() != ErrorKind::Unsupported => Err(error),
            _ => Ok(lock),
        });
        locked.map_err(io::Error::other)?
    }

    fn link(&self, snapshot: &Path, etag: &str) -> io::Result<()> {
        create_parent(snapshot)?;
        if snapshot.is_symlink() {
            fs::remove_file(snapshot)?;
        }
        // A relative link survives moving the cache.
        #[cfg(unix)]
        return std::os::unix::fs::symlink(
            "../".repeat(self.address.file.split('/').count() + 1) + "blobs/" + etag,
            snapshot,
        );
        #[cfg(not(unix))]
        return fs::hard_link(self.folder.join("blobs").join(etag), snapshot);
    }
}

/// The blob gets its name only once it is complete. The caller holds the lock, so the partial file can have a fixed name.
fn write_blob(
    blob: &Path,
    interrupt: &Interrupt,
    download: impl FnOnce(&mut TemporaryFile) -> Result<(), Failure>,
) -> Result<(), Failure> {
    create_parent(blob)?;
    let mut partial = TemporaryFile::resume(&blob.with_extension("incomplete"))?.with_interrupt(interrupt);
    if let Err(failure) = download(&mut partial) {
        // Ctrl-C leaves no unfinished file, and a full disk needs its space back.
        let is_resumable = !interrupt.is_raised() && !matches!(failure, Failure::Disk(_));
        if is_resumable && partial.file().metadata()?.len() > 0 {
            partial.keep();
        }
        return Err(failure);
    }
    partial.file().sync_data()?;
    Ok(partial.rename(blob)?)
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}
