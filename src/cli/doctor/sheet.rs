//! The doctor's output. Each part is printed as soon as it is known, so a driver that crashes or hangs shows where.

use std::fmt::Display;
use std::io::{self, Write};

use crate::cli::output::print;
use crate::elaborate::Failure;

const NAME_WIDTH: usize = 10;
const LABEL_WIDTH: usize = 22;

#[derive(Default)]
pub struct Sheet {
    pub problems: usize,
}

impl Sheet {
    pub fn paragraph(&self, text: impl Display) -> Result<(), Failure> {
        Ok(print(&format!("\n{text}\n"))?)
    }

    /// An empty name continues the row above.
    pub fn row(&self, name: &str, text: impl Display) -> Result<(), Failure> {
        let text = text.to_string().trim_end().replace('\n', &format!("\n{:NAME_WIDTH$}", ""));
        Ok(print(&format!("{name:NAME_WIDTH$}{text}\n"))?)
    }

    pub fn problem(&mut self, name: &str, text: impl Display) -> Result<(), Failure> {
        self.problems += 1;
        self.row(name, format_args!("PROBLEM: {text}"))
    }

    /// A row of a table under a paragraph.
    pub fn item(&self, label: &str, text: impl Display) -> Result<(), Failure> {
        Ok(print(&format!("  {label:LABEL_WIDTH$}{text}\n"))?)
    }

    /// Runs a check, and prints a row with its label and then `ok` or the check's complaint.
    pub fn check(
        &mut self,
        label: &str,
        check: impl FnOnce() -> Result<Result<(), String>, Failure>,
    ) -> Result<(), Failure> {
        print(&format!("  {label:LABEL_WIDTH$}"))?;
        // The next `print` reports whatever is wrong with the output.
        let _ = io::stdout().flush();
        match check()? {
            Ok(()) => Ok(print("ok\n")?),
            Err(complaint) => {
                self.problems += 1;
                Ok(print(&format!("PROBLEM: {}\n", complaint.trim_end()))?)
            }
        }
    }
}
