//! What a program tells its user: `print` goes to `sys.stdout`, and warnings become Python's.

use std::cell::RefCell;
use std::ffi::CString;
use std::io::{self, Write};
use std::rc::Rc;

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::intern;
use pyo3::prelude::*;
use tl::Notice;
use tl_runtime::Interrupt;

/// Clones share their messages.
#[derive(Clone)]
pub struct Console {
    interrupt: Interrupt,
    messages: Rc<RefCell<Messages>>,
}

/// What waits for the end of a call.
#[derive(Default)]
pub struct Messages {
    warnings: Vec<String>,
    /// What `sys.stdout` has raised.
    exception: Option<PyErr>,
}

impl Console {
    pub fn new(interrupt: Interrupt) -> Self {
        Self { interrupt, messages: Rc::default() }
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
    /// It gets one whole `print` at a time. An exception ends the call, as Ctrl-C does.
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        let write = |py: Python<'_>| {
            let stdout = py.import(intern!(py, "sys"))?.getattr(intern!(py, "stdout"))?;
            if !stdout.is_none() {
                stdout.call_method1(intern!(py, "write"), (String::from_utf8_lossy(text),))?;
            }
            Ok(())
        };
        if let Some(Err(exception)) = Python::try_attach(write) {
            self.messages.borrow_mut().exception = Some(exception);
            self.interrupt.raise();
            return Err(io::ErrorKind::Other.into());
        }
        Ok(text.len())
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
