//! Takes a function through the passes, and verifies the result.

use std::ops::Deref;

use tl_runtime::plan::Plan;
use tl_runtime::{Interrupt, check_interrupt};

use super::lower::{Lowered, draft};
use super::{PIPELINE, Pass, Settings, UNOPTIMIZED};
use crate::ir::{self, Function, Stage};
use crate::source::{Diagnostic, Sources};

/// What `--after` calls the step before the first pass.
pub const ELABORATE: &str = "elaborate";

/// More would be consequences of these.
const MAX_VIOLATIONS_SHOWN: usize = 5;

/// A function that has been through every pass, and that the verifier has accepted. Only such a one can become a plan.
pub struct Scheduled(Function);

pub fn schedule(mut function: Function, settings: &Settings, interrupt: &Interrupt) -> Result<Scheduled, Diagnostic> {
    run(&mut function, if settings.optimizes { PIPELINE } else { UNOPTIMIZED }, settings, interrupt)?;
    Ok(Scheduled(function))
}

/// Runs the passes as far as the one of this name.
pub fn run_until(
    function: &mut Function,
    settings: &Settings,
    interrupt: &Interrupt,
    last: &str,
) -> Result<(), Diagnostic> {
    let count = PIPELINE.iter().position(|pass| pass.name == last).map_or(0, |position| position + 1);
    run(function, &PIPELINE[..count], settings, interrupt)
}

fn run(function: &mut Function, passes: &[Pass], settings: &Settings, interrupt: &Interrupt) -> Result<(), Diagnostic> {
    let mut last = (Stage::Elaborated, ELABORATE);
    for pass in passes {
        // Safety needs only the last check. The others find the pass at fault, and slow a large program down.
        if cfg!(debug_assertions) {
            verify(function, last.0, last.1)?;
        }
        check_interrupt(interrupt).map_err(|stop| Diagnostic::error(stop.message))?;
        (pass.run)(function, settings);
        last = (pass.produces, pass.name);
    }
    verify(function, last.0, last.1)
}

fn verify(function: &Function, stage: Stage, pass: &str) -> Result<(), Diagnostic> {
    let Err(violations) = ir::verify(function, stage) else { return Ok(()) };
    let mut error = Diagnostic::bug(&format!("the IR is ill formed after `{pass}`"));
    for violation in violations.into_iter().take(MAX_VIOLATIONS_SHOWN) {
        error = match violation.span {
            Some(span) => error.also(span, violation.rule),
            None => error.note(violation.rule),
        };
    }
    Err(error)
}

impl Scheduled {
    pub fn lower(&self, sources: &Sources) -> Result<Lowered, Diagnostic> {
        let (draft, spans, values) = draft(&self.0, sources);
        // SAFETY: both pipelines end at `Stage::Scheduled`, where the verifier has checked devices and waits. Fusion
        // stores every element of each fresh output, and `chunk` fills all of what it allocates.
        let plan = unsafe { Plan::verify(draft) }.map_err(Diagnostic::bug)?;
        Ok(Lowered { plan, spans, values })
    }
}

impl Deref for Scheduled {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.0
    }
}
