//! Takes functions through the compiler and onto a machine. The commands and the REPL are clients of this.

mod fit;
mod function;
mod generic;
mod result_types;
mod session;

use std::collections::HashMap;

use tl_runtime::dry_run::Extent;
use tl_runtime::{Machine, RunError};

pub use self::fit::schedule_to_fit;
pub use self::function::CompiledFunction;
pub use self::generic::GenericFunction;
pub use self::result_types::{Polynomial, ResultType};
pub use self::session::{Finished, Session};
use crate::explain::Model;
use crate::passes::{Lowered, Scheduled};
use crate::source::{Diagnostic, Sources, Span};

/// Something to tell the user that does not stop the work.
pub enum Notice<'a> {
    Warning(&'a Diagnostic, &'a Sources),
    Note(&'a str),
}

/// A function that a machine has loaded, with the places in the source that its errors point to.
pub struct Executable {
    pub function: tl_runtime::Function,
    /// The source span of each of its plan's origins.
    pub spans: Vec<Span>,
}

impl Executable {
    /// Lowers and loads a function. If it is sure not to fit on a GPU, it is refused before any kernel is compiled.
    pub fn load(
        function: &Scheduled,
        sources: &Sources,
        machine: &mut Machine,
        notify: &dyn Fn(Notice),
    ) -> Result<Self, Diagnostic> {
        let lowered = function.lower(sources)?;
        let failure = |error| diagnose(error, &lowered.spans);
        machine.open_gpus(&lowered.plan).map_err(failure)?.inspect(|note| notify(Notice::Note(note)));
        let mut budgets = HashMap::new();
        for gpu in lowered.plan.gpu_ids() {
            budgets.insert(
                gpu,
                machine.capacity(gpu).map_err(failure)?.into_iter().chain(machine.transfers.gpu_memory).min(),
            );
        }
        Model::new(function, &lowered, machine, Extent::FirstIterations).limited(|gpu| budgets[&gpu]).check_fit()?;
        let Lowered { plan, spans, .. } = lowered;
        let function = machine.load(plan).map_err(|error| diagnose(error, &spans))?;
        machine.note_missing_library().inspect(|note| notify(Notice::Note(note)));
        Ok(Self { function, spans })
    }

    pub fn call(
        &self,
        machine: &mut Machine,
        arguments: &[tl_runtime::Value],
    ) -> Result<Vec<tl_runtime::Value>, Diagnostic> {
        machine.call(&self.function, arguments).map_err(|error| self.diagnose(error))
    }

    /// Gives an error of one of its calls its place in the source.
    pub fn diagnose(&self, error: RunError) -> Diagnostic {
        diagnose(error, &self.spans)
    }
}

fn diagnose(RunError { error, origin }: RunError, spans: &[Span]) -> Diagnostic {
    let placed = origin.iter().fold(Diagnostic::error(error.message), |problem, at| problem.at(spans[at.0], ""));
    error.help.into_iter().fold(placed, Diagnostic::help)
}
