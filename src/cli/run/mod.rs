//! `tl run`.

mod profile;
mod trace;

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use tl_runtime::RunError;
use tl_runtime::plan::Plan;
use tl_runtime::report::{Report, Timing};

use super::compile::Program;
use super::output::{cannot_write, note, notify, write};
use super::output_files::OutputFiles;
use crate::driver::Executable;
use crate::elaborate::Failure;
use crate::explain::charges::{Charge, charges};
use crate::source::{Diagnostic, Sources};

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
    /// Stop at the first operation that makes a NaN from operands without one
    #[arg(long)]
    check_nan: bool,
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
    pub fn execute(&self, sources: &mut Sources) -> Result<ExitCode, Failure> {
        let file = self.program.read(sources)?;
        let flags = [("--trace", &self.trace), ("--report", &self.report)];
        let outputs = OutputFiles::reserve(flags.into_iter().filter_map(|(flag, path)| Some((flag, path.clone()?))));
        let (function, mut machine) = outputs.compile(&self.program, file, sources, self.check_nan)?;
        outputs.check_writable()?;
        let executable = Executable::load(&function, sources, &mut machine, &notify)?;
        let charges = if self.profile || self.trace.is_some() { charges(&function) } else { Vec::new() };
        drop(function);
        let report = match machine.call_reporting(&executable.function, &[], self.timing()) {
            // Readers such as `head` close standard output on purpose.
            Err(RunError { error, .. }) if error.output_closed => Ok(None),
            outcome => outcome.map(|(_, report)| Some(report)).map_err(|error| executable.diagnose(error)),
        };
        if let Some(report) = outputs.unless_used(report)? {
            self.show(&report, executable.function.plan(), &charges, sources)?;
        }
        Ok(machine.take_exit_status().map_or(ExitCode::SUCCESS, ExitCode::from))
    }

    fn timing(&self) -> Timing {
        match self {
            Self { trace: Some(_), .. } => Timing::Timeline,
            Self { profile: true, .. } | Self { report: Some(_), .. } => Timing::Totals,
            _ => Timing::Off,
        }
    }

    fn show(&self, report: &Report, plan: &Plan, charges: &[Charge], sources: &Sources) -> Result<(), Diagnostic> {
        if self.profile {
            // If standard error is closed, there is nowhere to report that either.
            let _ = io::stderr().write_all(profile::table(report, plan, charges, sources).as_bytes());
        }
        if let Some(path) = &self.trace {
            let written = fs::File::create(path).and_then(|file| trace::write(file, report, plan, charges, sources));
            written.map_err(|cause| cannot_write(path, &cause))?;
            if report.timings.left_out > 0 {
                note(&format!("the trace holds only the run's first {} jobs", report.timings.timeline.len()));
            }
        }
        self.report.as_ref().map_or(Ok(()), |path| write(path, format!("{:#}\n", report.to_json(plan)).as_bytes()))
    }
}
