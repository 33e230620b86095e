//! Compiles a source file to IR, and verifies the IR after every pass.

use std::path::{Path, PathBuf};

use clap::Args;
use tl_runtime::{Machine, interrupt};

use super::flags::Flags;
use super::output::bug;
use crate::diagnostic::Diagnostic;
use crate::elaborate::{Elaborated, Failure, Options, elaborate};
use crate::footprint::peaks;
use crate::ir::{self, Stage};
use crate::passes::{Settings, pipeline};
use crate::source::{FileId, Sources};

/// What `--after` calls the step before the first pass.
pub const ELABORATE: &str = "elaborate";

// The arguments of every command that takes a program.
#[derive(Args)]
pub struct Program {
    /// The program's source; `-` reads standard input
    pub file: PathBuf,
    /// Values for the program's `arg` calls
    #[arg(value_name = "NAME=VALUE", value_parser = named_value)]
    pub values: Vec<(String, String)>,
    #[command(flatten)]
    pub flags: Flags,
}

impl Program {
    /// Gives the IR, and the machine that it is for. Stops after the pass called `last`, if one is.
    pub fn compile(&self, sources: &mut Sources, last: Option<&str>) -> Result<(ir::Program, Machine), Failure> {
        let file = self.read(sources)?;
        let (mut program, settings, machine) = self.elaborate(sources, file)?;
        run_passes(&mut program, &settings, last)?;
        Ok((program, machine))
    }

    pub fn read(&self, sources: &mut Sources) -> Result<FileId, Diagnostic> {
        match &self.file {
            path if path == Path::new("-") => sources.read_from("<stdin>", std::io::stdin()),
            path => sources.read(path),
        }
    }

    /// A path that leads to the program's source, even if that is standard input.
    pub fn path(&self) -> &Path {
        if self.file == Path::new("-") { Path::new("/dev/stdin") } else { &self.file }
    }

    /// Gives the IR before any pass, the settings for the passes, and the machine. Prints the warnings.
    pub fn elaborate(&self, sources: &mut Sources, file: FileId) -> Result<(ir::Program, Settings, Machine), Failure> {
        let mut machine = self.flags.machine();
        let settings = self.flags.settings(&mut machine);
        let options = Options { default_device: settings.default_device, arguments: self.values.clone() };
        let Elaborated { program, warnings } = elaborate(sources, file, &options)?;
        warnings.iter().for_each(|warning| warning.print(sources));
        Ok((program, settings, machine))
    }
}

/// Takes an elaborated program through the passes, as far as the one called `last`, if one is.
pub fn run_passes(program: &mut ir::Program, settings: &Settings, last: Option<&str>) -> Result<(), Diagnostic> {
    let mut done = ELABORATE;
    verify(program, Stage::Elaborated, done)?;
    for pass in pipeline() {
        if last == Some(done) {
            break;
        }
        interrupt::check().map_err(|stop| Diagnostic::error(stop.message))?;
        (pass.run)(program, settings);
        done = pass.name;
        verify(program, pass.produces, done)?;
    }
    match settings.gpu_memory {
        Some(budget) if last.is_none() => peaks(program).iter().try_for_each(|peak| peak.check_fit(budget)),
        _ => Ok(()),
    }
}

/// Kernels do not check their accesses, so a broken program must never reach them.
fn verify(program: &ir::Program, stage: Stage, pass: &str) -> Result<(), Diagnostic> {
    ir::verify(program, stage).map_err(|why| bug(&format!("after `{pass}`, {why}")))
}

fn named_value(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write a name, `=` and a value, as in `steps=200`")?;
    Ok((name.to_owned(), value.to_owned()))
}
