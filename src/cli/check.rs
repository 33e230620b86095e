//! `tl check`.

use std::rc::Rc;

use clap::Args;
use tl_runtime::dry_run::Extent;

use super::compile::Program;
use crate::driver::schedule_to_fit;
use crate::elaborate::Failure;
use crate::explain::Model;
use crate::source::Sources;

/// Compile a program without running it, and show all its errors
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl check train.tl             find its errors of names, shapes and devices
  tl check train.tl layers=48   the same for another size of model")]
pub struct Check {
    #[command(flatten)]
    program: Program,
}

impl Check {
    pub fn execute(&self, sources: &mut Sources) -> Result<(), Failure> {
        let file = self.program.read(sources)?;
        let (function, settings, machine) = self.program.elaborate(sources, file, Rc::default(), true)?;
        let function = schedule_to_fit(function, &settings, sources, &machine)?;
        Ok(Model::new(&function, &function.lower(sources)?, &machine, Extent::Whole).check_fit()?)
    }
}
