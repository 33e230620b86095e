//! What a file's metadata says about whether it has been written to.

use std::fs::Metadata;
use std::time::{Duration, SystemTime};

/// File times come from a clock that may advance only this often.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// A file's metadata at one moment. Two that are equal are of the same file, with the same contents.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub length: u64,
    modified: Option<SystemTime>,
    inode: Inode,
}

/// What only Unix tells. Elsewhere it is all zeros.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Inode {
    /// The device and the inode's number.
    id: (u64, u64),
    /// The ctime, in seconds and nanoseconds. Every change sets it, and no program can set it back.
    changed: (i64, i64),
    /// The number of links, the mode, the owner and the group, which set the ctime without a write.
    attributes: (u64, u32, u32, u32),
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Self {
        Self { length: metadata.len(), modified: metadata.modified().ok(), inode: Inode::of(metadata) }
    }

    pub fn is_of_same_file(&self, other: &Self) -> bool {
        self.inode.id == other.inode.id
    }

    /// Whether the length or the modification time shows a write between the two.
    pub fn shows_write_since(&self, earlier: &Self) -> bool {
        (self.length, self.modified) != (earlier.length, earlier.modified)
    }

    /// Whether the ctime has moved and no attribute explains it. Unless the file was renamed, a program has written to
    /// it and then restored its modification time, as `cp -p` and `rsync --inplace` may.
    pub fn hides_write_since(&self, earlier: &Self) -> bool {
        self.inode.changed != earlier.inode.changed && self.inode.attributes == earlier.inode.attributes
    }

    /// Waits until a write would give the file another modification time, which takes no time unless it is brand new.
    pub fn wait_for_next_tick(&self) {
        if let Some(age) = self.modified.and_then(|modified| modified.elapsed().ok()) {
            std::thread::sleep(CLOCK_TICK.saturating_sub(age));
        }
    }
}

impl Inode {
    #[cfg(unix)]
    fn of(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self {
            id: (metadata.dev(), metadata.ino()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
            attributes: (metadata.nlink(), metadata.mode(), metadata.uid(), metadata.gid()),
        }
    }

    #[cfg(not(unix))]
    fn of(_: &Metadata) -> Self {
        Self::default()
    }
}
