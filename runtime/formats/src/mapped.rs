//! Files that are mapped into memory, and the check that no other program has changed them.
//!
//! A mapping shows every later write to its file, and nothing can prevent that. So each mapping notes when its bytes
//! are borrowed, and [`check_mapped_files`] runs before anything is printed or saved. It asks the system only about the
//! files that were read since the last check: a file that is merely open costs nothing, and may change.
//!
//! A tensor may outlive the machine that loaded it, or be passed to another, which must then notice a change too. But
//! it cannot leave its thread, so the registry of mappings belongs to the thread and not to one `Disk`. A program
//! that moves a machine and all its tensors from thread to thread takes a registry along, as [`Mappings`].

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};
use std::sync::Arc;

use memmap2::Mmap;

#[cfg(unix)]
use super::bus_error::Guard;
use super::stamp::Stamp;
use tl_runtime::value::HostError;

thread_local! {
    static REGISTRY: RefCell<Registry> = RefCell::default();
}

#[derive(Default)]
struct Registry {
    /// The latest mapping of each path that has one.
    by_path: BTreeMap<PathBuf, Weak<MappedFile>>,
    /// The mappings that were read since the last check, by their addresses.
    unchecked: BTreeMap<usize, Weak<MappedFile>>,
    /// The error for the first file that was read and had changed.
    failure: Option<HostError>,
    /// How many mappings hold their file open.
    descriptors: usize,
}

/// A registry apart from any thread's.
#[derive(Default)]
pub struct Mappings(Registry);

impl Mappings {
    /// Makes this the thread's registry during `work`. The files that are mapped meanwhile must be read and dropped only
    /// in such calls.
    pub fn enter<T>(&mut self, work: impl FnOnce() -> T) -> T {
        struct Entered<'a>(&'a mut Registry);
        impl Drop for Entered<'_> {
            fn drop(&mut self) {
                REGISTRY.with_borrow_mut(|registry| std::mem::swap(registry, self.0));
            }
        }
        REGISTRY.with_borrow_mut(|registry| std::mem::swap(registry, &mut self.0));
        let _entered = Entered(&mut self.0);
        work()
    }
}

pub(super) struct MappedFile {
    /// It is declared before `map`, so that it is dropped first.
    #[cfg(unix)]
    guard: Guard,
    map: Mmap,
    /// The path as the program wrote it.
    name: Arc<str>,
    path: PathBuf,
    /// It follows the file through renames. Mappings past [`max_descriptors`] have only their path.
    descriptor: Option<File>,
    /// The file's metadata at the last check.
    stamp: Cell<Stamp>,
    was_at_path: Cell<bool>,
    is_unchecked: Cell<bool>,
    /// Once the file has changed, every later read of this mapping fails.
    failure: OnceCell<HostError>,
    this: Weak<Self>,
}

/// Fails if a mapped file that this thread has read has changed. It goes on failing until [`finish_reading`].
pub(super) fn check_mapped_files() -> Result<(), HostError> {
    let unchecked = REGISTRY.with_borrow_mut(|registry| std::mem::take(&mut registry.unchecked));
    unchecked.values().filter_map(Weak::upgrade).for_each(|file| file.check());
    REGISTRY.with_borrow(|registry| registry.failure.clone()).map_or(Ok(()), Err)
}

/// The last check of a run. The next run fails only if it reads a changed file itself.
pub(super) fn finish_reading() -> Result<(), HostError> {
    check_mapped_files().inspect_err(|_| REGISTRY.with_borrow_mut(|registry| registry.failure = None))
}

impl MappedFile {
    /// Maps `file`, which was opened at `path` and has this stamp, unless a mapping of it is still good.
    pub fn open(file: File, stamp: Stamp, path: &Path, name: &Arc<str>) -> io::Result<Rc<Self>> {
        let path = std::path::absolute(path)?;
        let earlier = REGISTRY.with_borrow(|registry| registry.by_path.get(&path)?.upgrade());
        if let Some(earlier) = earlier.filter(|earlier| earlier.stamp.get() == stamp && earlier.failure().is_none()) {
            return Ok(earlier);
        }
        stamp.wait_for_next_tick();
        // SAFETY: the mapping is read-only, and tl only appends to an existing file. If another program writes into it,
        // any bytes are valid elements, the guard survives a truncation, and the next check discards the results.
        let map = unsafe { Mmap::map(&file) }?;
        Ok(REGISTRY.with_borrow_mut(|registry| {
            let descriptor = (registry.descriptors < max_descriptors()).then_some(file);
            registry.descriptors += usize::from(descriptor.is_some());
            let mapped = Rc::new_cyclic(|this| Self {
                #[cfg(unix)]
                // SAFETY: this is a whole read-only mapping, and the guard is dropped before it.
                guard: unsafe { Guard::new(&map) },
                map,
                name: name.clone(),
                path: path.clone(),
                descriptor,
                stamp: stamp.into(),
                was_at_path: true.into(),
                is_unchecked: false.into(),
                failure: OnceCell::new(),
                this: this.clone(),
            });
            registry.by_path.insert(path, Rc::downgrade(&mapped));
            mapped
        }))
    }

    fn address(&self) -> usize {
        self.map.as_ptr().addr()
    }

    fn check(&self) {
        self.is_unchecked.set(false);
        if let Some(failure) = self.failure() {
            REGISTRY.with_borrow_mut(|registry| _ = registry.failure.get_or_insert_with(|| failure.clone()));
        }
    }

    fn failure(&self) -> Option<&HostError> {
        self.failure.get().or_else(|| self.find_failure().map(|failure| self.failure.get_or_init(|| failure)))
    }

    fn find_failure(&self) -> Option<HostError> {
        if self.was_written() {
            let help = "load it again; a program that replaces a file in use must write a new one and rename that";
            return Some(HostError::new(format!("`{}` changed while it was in use", self.name)).with_help(help));
        }
        #[cfg(unix)]
        if self.guard.has_faulted() {
            let error = HostError::new(format!("cannot read `{}` any more", self.name));
            return Some(error.with_help("it was cut short, or its disk has failed; load it again"));
        }
        None
    }

    /// Whether the file was written to since the last call. New links, renames and removals leave its bytes alone.
    fn was_written(&self) -> bool {
        let before = self.stamp.get();
        let by_descriptor = self.descriptor.as_ref().and_then(|file| file.metadata().ok()).map(|it| Stamp::of(&it));
        if by_descriptor == Some(before) {
            return false;
        }
        let by_path = self.path.metadata().ok().map(|it| Stamp::of(&it)).filter(|now| now.is_of_same_file(&before));
        let Some(now) = by_path.or(by_descriptor) else { return false };
        // A rename sets the ctime too. Once the file has left its path, a second rename looks like a hidden write.
        let may_have_moved = !(self.was_at_path.replace(by_path.is_some()) && by_path.is_some());
        self.stamp.set(now);
        now.shows_write_since(&before) || now.hides_write_since(&before) && !may_have_moved
    }
}

impl AsRef<[u8]> for MappedFile {
    /// Every reader comes through here, and has finished with the bytes by the next check.
    fn as_ref(&self) -> &[u8] {
        if !self.is_unchecked.replace(true) {
            REGISTRY.with_borrow_mut(|registry| registry.unchecked.insert(self.address(), self.this.clone()));
        }
        &self.map
    }
}

impl Drop for MappedFile {
    fn drop(&mut self) {
        // What was computed from the file may outlive its mapping.
        if self.is_unchecked.get() {
            self.check();
        }
        REGISTRY.with_borrow_mut(|registry| {
            registry.unchecked.remove(&self.address());
            registry.descriptors -= usize::from(self.descriptor.is_some());
            if registry.by_path.get(&self.path).is_some_and(|latest| latest.ptr_eq(&self.this)) {
                registry.by_path.remove(&self.path);
            }
        });
    }
}

/// A quarter of what the process may have open.
#[cfg(unix)]
fn max_descriptors() -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointer is to a valid `rlimit`, which a failure leaves at zero.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    (limit.rlim_cur / 4).try_into().unwrap_or(usize::MAX)
}

#[cfg(not(unix))]
fn max_descriptors() -> usize {
    usize::MAX
}
