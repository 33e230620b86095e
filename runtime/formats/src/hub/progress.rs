//! The status line that shows how far a download has come.

use tl_runtime::process::StatusLine;

pub(super) struct Progress<'a> {
    file: &'a str,
    size: Option<u64>,
    line: StatusLine,
}

impl<'a> Progress<'a> {
    pub(super) fn new(file: &'a str, size: Option<u64>) -> Self {
        Self { file, size, line: StatusLine::default() }
    }

    pub(super) fn show(&mut self, received: u64) {
        self.line.show(|| {
            let megabytes = |bytes: u64| bytes as f64 / 1e6;
            let total = self.size.map(|size| format!(" of {:.1}", megabytes(size))).unwrap_or_default();
            format!("fetching {}: {:.1}{total} MB", self.file, megabytes(received))
        });
    }
}
