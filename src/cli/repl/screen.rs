//! Standard output, which the REPL shares with the `print`s of its entries.

use std::cell::{Cell, OnceCell};
use std::io::{self, ErrorKind, Write};
use std::rc::Rc;

use crate::source::Diagnostic;

#[derive(Clone, Default)]
pub struct Screen(Rc<State>);

#[derive(Default)]
struct State {
    is_mid_line: Cell<bool>,
    is_closed: Cell<bool>,
    failure: OnceCell<Diagnostic>,
}

impl Screen {
    /// Writes `text` on lines of its own.
    pub fn say(&mut self, text: &str) {
        self.end_line();
        // A failure closes the screen.
        let _ = writeln!(self, "{}", text.trim_end());
    }

    /// Ends a line that a `print` has left open.
    pub fn end_line(&mut self) {
        if self.0.is_mid_line.get() {
            let _ = writeln!(self);
        }
    }

    /// Ends the REPL after the entry at hand.
    pub fn close(&self) {
        self.0.is_closed.set(true);
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed.get()
    }

    /// What closed it, unless that was `:quit` or a reader that has gone away.
    pub fn failure(&self) -> Option<Diagnostic> {
        self.0.failure.get().cloned()
    }

    fn note_failure(&self, cause: &io::Error) {
        if cause.kind() != ErrorKind::Interrupted {
            self.close();
        }
        if !matches!(cause.kind(), ErrorKind::Interrupted | ErrorKind::BrokenPipe) {
            self.0.failure.get_or_init(|| Diagnostic::error(format!("cannot print: {cause}")));
        }
    }
}

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = io::stdout().write(bytes).inspect_err(|cause| self.note_failure(cause))?;
        bytes[..written].last().inspect(|&&last| self.0.is_mid_line.set(last != b'\n'));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().inspect_err(|cause| self.note_failure(cause))
    }
}
