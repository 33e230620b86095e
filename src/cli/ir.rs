//! `tl ir`.

use std::rc::Rc;

use clap::Args;
use clap::builder::PossibleValuesParser;

use super::compile::Program;
use super::output::print;
use crate::driver::schedule_to_fit;
use crate::elaborate::Failure;
use crate::passes::{ELABORATE, PIPELINE, run_until};
use crate::source::Sources;

/// Print a program's intermediate representation
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl ir model.tl                     its kernels, copies and waits
  tl ir model.tl --after elaborate   its operations before any pass")]
pub struct Ir {
    #[command(flatten)]
    program: Program,
    /// Stop after this pass instead of the last
    #[arg(long, value_name = "PASS", value_parser = stage_names())]
    after: Option<String>,
}

impl Ir {
    pub fn execute(&self, sources: &mut Sources) -> Result<(), Failure> {
        let file = self.program.read(sources)?;
        let (mut function, settings, machine) = self.program.elaborate(sources, file, Rc::default(), false)?;
        let interrupt = &machine.environment().interrupt;
        let text = match &self.after {
            Some(last) => run_until(&mut function, &settings, interrupt, last).map(|()| function.text(sources)),
            None => schedule_to_fit(function, &settings, sources, &machine).map(|function| function.text(sources)),
        };
        Ok(print(&text?)?)
    }
}

fn stage_names() -> PossibleValuesParser {
    PossibleValuesParser::new([ELABORATE].into_iter().chain(PIPELINE.iter().map(|pass| pass.name)))
}
