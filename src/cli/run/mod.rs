//! `tl run`.

mod profile;
mod trace;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use clap::Args;
use tl_runtime::timing::Timing;
use tl_runtime::{Machine, Report, RunError};

use super::compile::Program;
use super::output::{cannot_write, note, run_failure, write};
use super::output_files::OutputFiles;
use crate::diagnostic::Diagnostic;
use crate::elaborate::Failure;
use crate::footprint::{Peak, peaks};
use crate::lower::{Lowered, lower};
use crate::source::Sources;

/// Compile a program and run it
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl run train.tl steps=200           set what it reads with arg(\"steps\", 100)
  tl run train.tl --device cuda       put work without an annotation on the GPU
  tl run train.tl --profile           find its slowest lines
  tl run train.tl --report run.json   count its copies, waits and kernels
  echo 'print(eye(2))' | tl run -     run standard input")]
pub struct Run {
    #[command(flatten)]
    program: Program,
    /// Afterwards, show on standard error the time that each line took
    #[arg(long)]
    profile: bool,
    /// Write when each kernel, copy and wait ran, as a Chrome trace for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Write what the run did as JSON: copies, waits, kernels and peaks of memory
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Run {
    pub fn execute(&self, sources: &mut Sources) -> Result<(), Failure> {
        let file = self.program.read(sources)?;
        let flags = [("--trace", &self.trace), ("--report", &self.report)];
        let outputs = OutputFiles::reserve(flags.into_iter().filter_map(|(flag, path)| Some((flag, path.clone()?))));
        let (program, mut machine) = outputs.compile(&self.program, file, sources)?;
        outputs.check_writable()?;
        let lowered = lower(&program, sources);
        if let Some(report) = outputs.unless_used(run(&mut machine, &lowered, &peaks(&program), self.timing()))? {
            self.show(&report, &lowered, sources)?;
        }
        Ok(())
    }

    fn timing(&self) -> Timing {
        match self {
            Self { trace: Some(_), .. } => Timing::Timeline,
            Self { profile: true, .. } | Self { report: Some(_), .. } => Timing::Totals,
            _ => Timing::Off,
        }
    }

    fn show(&self, report: &Report, lowered: &Lowered, sources: &Sources) -> Result<(), Diagnostic> {
        if self.profile {
            // If standard error is closed, there is nowhere to report that either.
            let _ = io::stderr().write_all(profile::table(report, lowered, sources).as_bytes());
        }
        if let Some(path) = &self.trace {
            let written = fs::File::create(path).and_then(|file| trace::write(file, report, lowered, sources));
            written.map_err(|cause| cannot_write(path, &cause))?;
            if report.timings.left_out > 0 {
                note(&format!("the trace holds only the run's first {} jobs", report.timings.timeline.len()));
            }
        }
        self.report.as_ref().map_or(Ok(()), |path| write(path, report.to_json(&lowered.plan).as_bytes()))
    }
}

/// Returns `None` if standard output was closed before the end, as `head` does.
fn run(machine: &mut Machine, lowered: &Lowered, peaks: &[Peak], timing: Timing) -> Result<Option<Report>, Diagnostic> {
    let failure = |error| run_failure(error, &lowered.spans);
    machine.open_gpus(&lowered.plan).map_err(failure)?.inspect(|notice| note(notice));
    for peak in peaks {
        peak.check_fit(machine.capacity(peak.device).map_err(failure)?.unwrap_or(usize::MAX))?;
    }
    match machine.run(&lowered.plan, timing) {
        Err(RunError { error, .. }) if error.output_closed => Ok(None),
        outcome => outcome.map(Some).map_err(failure),
    }
}
