//! What the commands write: files, standard output, notes and errors.

use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::sync::Mutex;
use std::{fs, panic};

use crate::driver::Notice;
use crate::source::Diagnostic;

static LAST_PANIC: Mutex<String> = Mutex::new(String::new());

pub fn write(path: &Path, contents: &[u8]) -> Result<(), Diagnostic> {
    fs::write(path, contents).map_err(|cause| cannot_write(path, &cause))
}

pub fn cannot_write(path: &Path, cause: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write `{}`: {cause}", path.display()))
}

/// A broken pipe is not an error, since readers such as `head` close it on purpose.
pub fn print(text: &str) -> Result<(), Diagnostic> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Diagnostic::error(format!("cannot print: {cause}"))),
        _ => Ok(()),
    }
}

pub fn note(text: &str) {
    // If standard error is closed, there is nowhere to report that either.
    let _ = writeln!(io::stderr(), "note: {text}");
}

pub fn notify(notice: Notice) {
    match notice {
        Notice::Warning(warning, sources) => warning.print(sources),
        Notice::Note(text) => note(text),
    }
}

/// Records panics instead of printing them, because some are caught and become ordinary errors, as a tokenizer's do.
pub fn hold_back_panics() {
    panic::set_hook(Box::new(|panic| LAST_PANIC.lock().map_or((), |mut last| *last = panic.to_string())));
}

pub fn last_panic() -> Diagnostic {
    Diagnostic::bug(&LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default())
}
