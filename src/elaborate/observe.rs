//! Elaboration for an editor, which wants every error and the type of every name.

use std::rc::Weak;

use super::{Evaluator, Options};
use crate::ir::Function;
use crate::library::{Bindings, Caller, Cause, Closure, Error, Result, Value};
use crate::source::{Diagnostic, FileId, Sources, Span};
use crate::stack::with_stack;

/// The start of the name of each function that `tl test` runs.
pub const TEST_PREFIX: &str = "test_";

pub struct Observed {
    /// There is none if the program has an error.
    pub function: Option<Function>,
    /// The errors and the warnings.
    pub diagnostics: Vec<Diagnostic>,
    pub bindings: Bindings,
}

/// Elaborates `file`, and then a call of each of its tests.
pub fn observe(sources: &mut Sources, file: FileId, options: &Options) -> Observed {
    let mut evaluator = Evaluator::of_program(sources, file, options);
    (evaluator.cx.bindings, evaluator.captured) = (Some(Bindings::default()), Some(Vec::new()));
    let result = with_stack(|| evaluator.run_with_tests(file));
    let failure = evaluator.report_slow_ranges(result).err().filter(|error| error.cause != Cause::Exit);
    // A function and the scope that it is in hold each other, and an editor elaborates on every keystroke.
    evaluator.captured.iter().flatten().filter_map(Weak::upgrade).for_each(|scope| scope.restore(Vec::new()));
    let Evaluator { cx, .. } = evaluator;
    Observed {
        diagnostics: failure.iter().flat_map(Error::shown).cloned().chain(cx.warnings).collect(),
        function: failure.is_none().then(|| cx.builder.finish(Span::new(file, 0..0))),
        bindings: cx.bindings.unwrap_or_default(),
    }
}

impl Evaluator<'_> {
    fn run_with_tests(&mut self, file: FileId) -> Result<()> {
        let (mut failure, scope) = (None::<Error>, self.run_file(file)?);
        for variable in scope.own_variables().iter().filter(|variable| variable.name.starts_with(TEST_PREFIX)) {
            let (test, start) = (variable.value(), self.mark());
            let Some(function) = Closure::of(&test).map(|closure| &closure.function) else { continue };
            self.here(Span { end: function.span.start, ..function.span });
            if function.required_parameter().is_none()
                && let Err(error) = self.call(&test, Vec::new())
            {
                self.roll_back_keeping_bindings(&start);
                failure =
                    failure.into_iter().chain((error.cause != Cause::Exit).then_some(error)).reduce(Error::followed_by);
            }
        }
        failure.map_or(Ok(()), Err)
    }

    pub(super) fn is_observed(&self) -> bool {
        self.cx.bindings.is_some() && !self.frame.is_library
    }

    /// Records the value of the name at `span`.
    pub(super) fn observe(&mut self, span: Span, value: &Value) {
        if let (Some(bindings), false) = (&mut self.cx.bindings, self.frame.is_library) {
            bindings.add(span, value);
        }
    }
}
