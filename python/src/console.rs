//! A program's streams are `sys.stdout`, `sys.stderr` and `sys.stdin`, and its warnings become Python's.

use std::cell::RefCell;
use std::ffi::CString;
use std::io::{self, Write};
use std::rc::Rc;

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::intern;
use pyo3::prelude::*;
use tl::Notice;
use tl_runtime::Interrupt;
use tl_runtime::host::OutputStream;

/// Clones share their messages.
#[derive(Clone)]
pub struct Console {
    /// The attribute of `sys` that it writes to.
    stream: OutputStream,
    interrupt: Interrupt,
    messages: Rc<RefCell<Messages>>,
}

/// What waits for the end of a call.
#[derive(Default)]
pub struct Messages {
    warnings: Vec<String>,
    /// What a stream has raised.
    exception: Option<PyErr>,
}

impl Console {
    pub fn new(interrupt: Interrupt) -> Self {
        Self { stream: OutputStream::Stdout, interrupt, messages: Rc::default() }
    }

    pub fn for_errors(&self) -> Self {
        Self { stream: OutputStream::Stderr, ..self.clone() }
    }

    pub fn read_line(&self, line: &mut Vec<u8>) -> io::Result<()> {
        self.on_stream("stdin", |stdin| {
            line.extend(stdin.call_method0("readline")?.extract::<&str>()?.bytes());
            Ok(())
        })
    }

    /// An exception ends the call, as Ctrl-C does.
    fn on_stream(&self, name: &str, work: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<()>) -> io::Result<()> {
        let attempt = |py: Python<'_>| {
            let stream = py.import(intern!(py, "sys"))?.getattr(name)?;
            if stream.is_none() { Ok(()) } else { work(&stream) }
        };
        if let Some(Err(exception)) = Python::try_attach(attempt) {
            self.messages.borrow_mut().exception = Some(exception);
            self.interrupt.raise();
            return Err(io::ErrorKind::Other.into());
        }
        Ok(())
    }

    pub fn notify(&self, notice: Notice) {
        self.messages.borrow_mut().warnings.push(match notice {
            Notice::Warning(warning, sources) => warning.render(sources).trim_end().to_owned(),
            Notice::Note(text) => text.to_owned(),
        });
    }

    pub fn take_messages(&self) -> Messages {
        self.messages.take()
    }
}

impl Write for Console {
    /// It gets one whole `print` at a time.
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let write =
            |stream: &Bound<'_, PyAny>| stream.call_method1("write", (String::from_utf8_lossy(text),)).map(drop);
        self.on_stream(self.stream.name(), write).map(|()| text.len())
    }

    /// That is left to `sys.stdout`, as Python's `print` leaves it.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Messages {
    pub fn deliver(self, py: Python<'_>) -> PyResult<()> {
        for warning in self.warnings {
            let text = CString::new(warning.replace('\0', " ")).unwrap_or_default();
            // Level 1 is this package's own Python.
            PyErr::warn(py, py.get_type::<PyRuntimeWarning>().as_any(), &text, 2)?;
        }
        self.exception.map_or(Ok(()), Err)
    }
}
