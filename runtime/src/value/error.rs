//! The error of a host operation or a file.

use std::fmt;

/// An error in the user's terms. The caller knows the source line, and adds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostError {
    pub message: String,
    pub help: Option<String>,
    /// The reader of the output has gone, as with `| head`. The run should stop without a message.
    pub output_closed: bool,
}

impl HostError {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, output_closed: false }
    }

    /// It ends a run that has called `exit`.
    pub(crate) fn exited(status: u8) -> Self {
        Self::new(format!("the program exits with the status {status}"))
    }

    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for HostError {}
