//! Finds the programs in folders.

use std::path::{Path, PathBuf};

use walkdir::{DirEntry, WalkDir};

use crate::source::Diagnostic;
use crate::syntax::unreadable;

/// The `.tl` files in a folder at any depth, or the path itself if it is no folder. Hidden entries and links are left
/// out, so nothing outside the folder is reached.
pub fn programs_in(path: &Path) -> impl Iterator<Item = Result<PathBuf, Diagnostic>> {
    let is_visible = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".");
    let is_program = |entry: &DirEntry| match entry.depth() {
        0 => !entry.path().is_dir(),
        _ => entry.file_type().is_file() && entry.path().extension().is_some_and(|extension| extension == "tl"),
    };
    WalkDir::new(path).sort_by_file_name().into_iter().filter_entry(is_visible).filter_map(move |entry| match entry {
        Ok(entry) => is_program(&entry).then(|| Ok(entry.into_path())),
        Err(error) => Some(Err(unreadable(&error.path().unwrap_or(path).display().to_string(), &error.into()))),
    })
}
