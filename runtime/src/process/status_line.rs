//! The line at the bottom of a terminal that shows the progress of a download or a loop.

use std::io::{self, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MIN_REDRAW_INTERVAL: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";
/// Wrapping is turned off while the line is drawn, because `CLEAR_LINE` erases only one row.
const WRAPPING_OFF: &str = "\x1b[?7l";
const WRAPPING_ON: &str = "\x1b[?7h";

/// Whether any line is on the terminal. It is locked while one is drawn or erased.
static IS_SHOWING: Mutex<bool> = Mutex::new(false);

/// A line on standard error, which erases itself when it is dropped.
#[derive(Default)]
pub struct StatusLine {
    /// When it was drawn, if it is showing.
    drawn: Option<Instant>,
}

impl StatusLine {
    /// Draws the line, unless it was drawn a moment ago.
    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.drawn.is_none_or(|drawn| drawn.elapsed() >= MIN_REDRAW_INTERVAL) {
            self.drawn = Some(Instant::now());
            let mut is_showing = is_showing();
            write(&format!("{CLEAR_LINE}{WRAPPING_OFF}{}{WRAPPING_ON}", text()));
            *is_showing = true;
        }
    }

    pub fn erase(&mut self) {
        if self.drawn.take().is_some() {
            drop(erase_and_lock());
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.erase();
    }
}

/// Erases the line. None can be drawn while the returned lock is held.
pub(super) fn erase_and_lock() -> MutexGuard<'static, bool> {
    let mut is_showing = is_showing();
    if std::mem::take(&mut *is_showing) {
        write(CLEAR_LINE);
    }
    is_showing
}

fn is_showing() -> MutexGuard<'static, bool> {
    IS_SHOWING.lock().unwrap_or_else(PoisonError::into_inner)
}

fn write(text: &str) {
    // A terminal that has gone away is no reason to stop.
    let _ = io::stderr().write_all(text.as_bytes());
}
