//! From a file to its IR, verified after every pass.

use std::path::Path;

use tl_runtime::Machine;

use super::arguments::{self, DefaultDevice};
use crate::diagnostic::Diagnostic;
use crate::elaborate::{Elaborated, Failure, Options, elaborate};
use crate::ir::{self, Stage};
use crate::passes::{PIPELINE, Settings};
use crate::source::Sources;

/// What `--after` calls the step before the first pass.
pub const ELABORATE: &str = "elaborate";

/// Stops after the pass called `last`, if one is.
pub fn compile(
    sources: &mut Sources,
    machine: &mut Machine,
    arguments: &arguments::Program,
    last: Option<&str>,
) -> Result<ir::Program, Failure> {
    let file = match &arguments.file {
        path if path == Path::new("-") => sources.read_from("<stdin>", std::io::stdin())?,
        path => sources.read(path)?,
    };
    let default_device = match arguments.device {
        DefaultDevice::Auto => machine.best_device(),
        DefaultDevice::Fixed(device) => device,
    };
    let options = Options { default_device, arguments: arguments.values.clone() };
    let Elaborated { mut program, warnings } = elaborate(sources, file, &options)?;
    warnings.iter().for_each(|warning| warning.print(sources));
    let mut done = ELABORATE;
    verify(&program, Stage::Elaborated, done)?;
    for pass in PIPELINE {
        if last == Some(done) {
            break;
        }
        (pass.run)(&mut program, &Settings { default_device });
        done = pass.name;
        verify(&program, pass.produces, done)?;
    }
    Ok(program)
}

/// Kernels do not check their accesses, so a broken program must never reach them.
fn verify(program: &ir::Program, stage: Stage, pass: &str) -> Result<(), Diagnostic> {
    ir::verify(program, stage).map_err(|why| super::bug(&format!("after `{pass}`, {why}")))
}
