//! The line on a terminal that follows a download.

use std::io::{self, Write};
use std::time::{Duration, Instant};

const REDRAW_AFTER: Duration = Duration::from_millis(100);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Erases itself when it is dropped.
pub(super) struct Progress<'a> {
    file: &'a str,
    size: Option<u64>,
    drawn: Instant,
}

impl<'a> Progress<'a> {
    pub(super) fn new(file: &'a str, size: Option<u64>) -> Self {
        draw(&format!("fetching {file}"));
        Self { file, size, drawn: Instant::now() }
    }

    pub(super) fn show(&mut self, received: u64) {
        if self.drawn.elapsed() < REDRAW_AFTER {
            return;
        }
        self.drawn = Instant::now();
        let megabytes = |bytes: u64| bytes as f64 / 1e6;
        let total = self.size.map(|size| format!(" of {:.1}", megabytes(size))).unwrap_or_default();
        draw(&format!("fetching {}: {:.1}{total} MB", self.file, megabytes(received)));
    }
}

impl Drop for Progress<'_> {
    fn drop(&mut self) {
        draw("");
    }
}

fn draw(line: &str) {
    // A terminal that has gone away is no reason to stop a download.
    let _ = write!(io::stderr(), "{CLEAR_LINE}{line}");
}
