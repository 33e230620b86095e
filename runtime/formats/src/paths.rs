//! Finds the file that a path leads to through symbolic links.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

/// As many symbolic links as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// The canonical path of the file that writing to `path` would reach. Only its folder has to exist.
pub(super) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..=MAX_LINKS {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::IsADirectory)?;
        if !path.is_symlink() {
            return Ok(folder.canonicalize()?.join(name));
        }
        path = folder.join(fs::read_link(&path)?);
    }
    Err(io::Error::other("it leads through too many links"))
}

/// A path that is the same for every way to name one file, which may not exist yet.
pub(super) fn canonical(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let target = |link: &PathBuf| Some(link.parent()?.join(link.read_link().ok()?));
    let path = std::iter::successors(Some(path), target).take(MAX_LINKS).last().unwrap_or_default();
    let in_real_folder = |path: &Path| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(|| in_real_folder(&path)).unwrap_or(path)
}

/// Whether both paths lead to one regular file, or would once it is created. Devices and pipes can be shared.
pub fn is_same_file(first: &Path, second: &Path) -> bool {
    match (first.metadata(), second.metadata()) {
        (Ok(first), _) if !first.is_file() => false,
        #[cfg(unix)]
        (Ok(first), Ok(second)) => {
            use std::os::unix::fs::MetadataExt;
            (first.dev(), first.ino()) == (second.dev(), second.ino())
        }
        _ => follow_links(first).is_ok_and(|first| follow_links(second).is_ok_and(|second| first == second)),
    }
}
