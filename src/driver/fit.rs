//! Chooses between the plan that is made for a GPU's budget and the one that ignores it.
//!
//! Under a budget the passes slice, stream and borrow by rules of thumb, each for one tensor at a time. Now and then the
//! result needs more memory than the plain plan does.

use tl_runtime::Machine;
use tl_runtime::dry_run::Extent;

use crate::explain::Model;
use crate::ir::Function;
use crate::passes::{Scheduled, Settings, schedule};
use crate::source::{Diagnostic, Sources};

/// Schedules for the budget, unless only the plain plan seems to fit.
pub fn schedule_to_fit(
    function: Function,
    settings: &Settings,
    sources: &Sources,
    machine: &Machine,
) -> Result<Scheduled, Diagnostic> {
    let interrupt = &machine.environment().interrupt;
    if settings.gpu_memory.is_none() {
        return schedule(function, settings, interrupt);
    }
    let fits = |function: &Scheduled| {
        Model::new(function, &function.lower(sources)?, machine, Extent::FirstIterations).seems_to_fit()
    };
    let budgeted = schedule(function.clone(), settings, interrupt)?;
    if fits(&budgeted)? {
        return Ok(budgeted);
    }
    let plain = schedule(function, &Settings { gpu_memory: None, ..settings.clone() }, interrupt)?;
    Ok(if fits(&plain)? { plain } else { budgeted })
}
