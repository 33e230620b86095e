//! Replaces a file atomically: a new file is written beside it, synced, and renamed over it.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind};
use std::path::Path;

use tl_runtime::Interrupt;
use tl_runtime::process::TemporaryFile;

use super::paths::follow_links;
use super::{mapped, permissions};

/// The old file stays whole until `fill` has succeeded, and after that for whoever still has it open.
pub fn replace(
    path: &Path,
    interrupt: &Interrupt,
    fill: impl FnOnce(&mut BufWriter<&mut TemporaryFile>) -> io::Result<()>,
) -> io::Result<()> {
    // The system follows the links first, so that those it forbids, and loops, are errors.
    let old = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        outcome => Some(outcome?),
    };
    let target = follow_links(path)?;
    let folder = target.parent().ok_or(ErrorKind::IsADirectory)?;
    let temporary = match &old {
        None => TemporaryFile::inside(folder)?,
        Some(old) if !old.is_file() => return Err(io::Error::other("it is not a regular file")),
        Some(old) if old.permissions().readonly() => return Err(io::Error::other("it is read-only")),
        Some(_) => {
            // Renaming needs only the folder's permission, so the file's own is checked here.
            permissions::check_writable(&target)?;
            TemporaryFile::private_inside(folder)?
        }
    };
    let mut temporary = temporary.with_interrupt(interrupt);
    let mut output = BufWriter::new(&mut temporary);
    fill(&mut output)?;
    let file = output.into_inner()?.file();
    if let Some(old) = &old {
        // This comes after the writes, which would clear the setuid bit.
        permissions::copy(&target, old, file)?;
    }
    file.sync_all()?;
    mapped::check_mapped_files().map_err(io::Error::other)?;
    temporary.rename(&target)?;
    // This makes the rename durable. Where a folder cannot be synced, a crash leaves the old file or the new.
    let _ = File::open(folder).and_then(|folder| folder.sync_all());
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::*;

    #[test]
    fn a_full_disk_leaves_the_old_file_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("w.npy");
        fs::write(&path, "old").unwrap();
        let outcome = replace(&path, &Interrupt::default(), |output| {
            output.write_all(&[0; 100_000]).and(Err(ErrorKind::StorageFull.into()))
        });
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(
            (fs::read_to_string(&path).unwrap().as_str(), folder.path().read_dir().unwrap().count()),
            ("old", 1)
        );
    }

    #[cfg(unix)]
    #[test]
    fn only_its_owner_can_open_the_unfinished_file() {
        use std::os::unix::fs::PermissionsExt;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("w.npy");
        fs::write(&path, "old").unwrap();
        let check = |output: &mut BufWriter<&mut TemporaryFile>| {
            output.get_ref().file().metadata().map(|new| assert_eq!(new.permissions().mode() & 0o077, 0))
        };
        replace(&path, &Interrupt::default(), check).unwrap();
    }
}
