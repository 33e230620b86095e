//! The line at the bottom of a terminal that follows a download or a loop.

use std::io::{self, Write};
use std::time::{Duration, Instant};

const REDRAW_AFTER: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";
/// A line that wrapped could not be erased.
const WRAPPING_OFF: &str = "\x1b[?7l";
const WRAPPING_ON: &str = "\x1b[?7h";

/// It is written to standard error, and erases itself when it is dropped.
#[derive(Default)]
pub(crate) struct StatusLine {
    /// When it was drawn, if it is showing.
    drawn: Option<Instant>,
}

impl StatusLine {
    /// Draws the line, unless it was drawn a moment ago.
    pub fn show(&mut self, text: impl FnOnce() -> String) {
        if self.drawn.is_none_or(|drawn| drawn.elapsed() >= REDRAW_AFTER) {
            self.drawn = Some(Instant::now());
            write(&format!("{CLEAR_LINE}{WRAPPING_OFF}{}{WRAPPING_ON}", text()));
        }
    }

    pub fn erase(&mut self) {
        if self.drawn.take().is_some() {
            write(CLEAR_LINE);
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.erase();
    }
}

fn write(text: &str) {
    // A terminal that has gone away is no reason to stop.
    let _ = io::stderr().write_all(text.as_bytes());
}
