//! Paths that a command will write its own output to, and that the program therefore must not load or save.
//!
//! Files are opened deep inside both the compiler and the executor, so a reservation belongs to the thread that runs
//! them. It ends with its guard, and other threads never see it.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use super::replace::follow_links;
use crate::value::HostError;

thread_local! {
    static CURRENT: RefCell<Weak<State>> = const { RefCell::new(Weak::new()) };
}

/// What a program does with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Load,
    Save,
}

/// While it lives, loading or saving one of its files on this thread is an error.
pub struct Reservation(Rc<State>);

struct State {
    paths: Vec<PathBuf>,
    conflict: Cell<Option<(usize, Access)>>,
}

impl Reservation {
    /// It replaces any earlier reservation of this thread.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let state = Rc::new(State { paths, conflict: Cell::new(None) });
        CURRENT.set(Rc::downgrade(&state));
        Self(state)
    }

    /// The position of a reserved path that the program tried to use, and how it did.
    pub fn conflict(&self) -> Option<(usize, Access)> {
        self.0.conflict.get()
    }
}

/// Fails if `path` leads to a reserved file, and records that in the reservation.
pub fn check_unreserved(path: &Path, access: Access) -> Result<(), HostError> {
    let Some(state) = CURRENT.with_borrow(Weak::upgrade) else { return Ok(()) };
    let Some(position) = state.paths.iter().position(|reserved| is_same_file(reserved, path)) else { return Ok(()) };
    state.conflict.set(Some((position, access)));
    Err(HostError::new(format!("`{}` is reserved for the command's output", path.display())))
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
