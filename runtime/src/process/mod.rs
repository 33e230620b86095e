//! What must be undone if a signal ends the process: temporary files, and the status line on the terminal.
//!
//! A signal ends every machine in the process at once, and there is one terminal, so these two lists are process-wide.
//! Nothing here installs a handler. That is left to the program that tl is a part of.

mod status_line;
mod temporary_file;

pub use status_line::StatusLine;
pub use temporary_file::TemporaryFile;

/// Removes every temporary file and erases the status line. Other threads keep running until the process ends, so the
/// caller holds the returned locks until then, which stops them from creating or drawing more.
#[must_use]
pub fn clean_up_before_exit() -> impl Sized {
    (temporary_file::remove_all_and_lock(), status_line::erase_and_lock())
}
