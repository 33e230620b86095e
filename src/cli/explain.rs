//! `tl explain`.

use std::io::{IsTerminal, stdout};
use std::path::PathBuf;

use clap::Args;

use super::compile::Program;
use super::output::{print, write};
use super::output_files::OutputFiles;
use crate::elaborate::Failure;
use crate::explain::Explanation;
use crate::source::{Sources, colours_are_wanted};

/// Show each copy, wait and kernel of a program by its line, and what costs most, without running it
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl explain train.tl                   what travels, overlaps and waits
  tl explain train.tl --gpu-memory 2G   what would be streamed to a small GPU
  tl explain train.tl --html plan.html  with a picture of the schedule")]
pub struct Explain {
    #[command(flatten)]
    program: Program,
    /// Also write one web page, with a picture of the schedule
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write the counts that `tl run --report` would, as JSON
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Explain {
    pub fn execute(&self, sources: &mut Sources) -> Result<(), Failure> {
        let file = self.program.read(sources)?;
        let flags = [("--html", &self.html), ("--report", &self.report)];
        let outputs = OutputFiles::reserve(flags.into_iter().filter_map(|(flag, path)| Some((flag, path.clone()?))));
        let (function, machine) = outputs.compile(&self.program, file, sources, false)?;
        outputs.check_writable()?;
        let lowered = function.lower(sources)?;
        let explanation = Explanation::new(&function, &lowered, &machine, file, sources)?;
        if let Some(path) = &self.html {
            write(path, explanation.page()?.as_bytes())?;
        }
        if let Some(path) = &self.report {
            write(path, explanation.report().as_bytes())?;
        }
        let width = terminal_size::terminal_size_of(stdout()).map(|(width, _)| width.0.into());
        Ok(print(&explanation.text(stdout().is_terminal() && colours_are_wanted(), width))?)
    }
}
