//! Error recovery: goes on past a statement that fails, to find the errors after it.
//!
//! The statement is rolled back, and each variable that it would have set is poisoned. Whatever reads one fails without a
//! message, so there is no cascade. A block with a failed statement fails as a whole, with all the errors found in it.

use std::rc::Rc;

use super::Evaluator;
use super::flow::{Evaluated, Mark, Stop};
use crate::library::{Cause, Conflict, Error, Scope, Value};
use crate::source::Span;
use crate::syntax::{Footprint, partial};

impl Evaluator<'_> {
    /// Takes note of how a statement has ended, and says whether to evaluate the next one. `failure` has the block's
    /// errors so far.
    pub(super) fn recover(
        &mut self,
        stop: Stop,
        statement: Span,
        start: &Mark,
        scope: &Scope,
        failure: &mut Option<Error>,
    ) -> Evaluated<bool> {
        let error = match stop {
            Stop::Error(error) if self.can_skip(&error) => error,
            _ if failure.is_some() => return Ok(false),
            _ => return Err(stop),
        };
        self.roll_back_keeping_bindings(start);
        let may_jump = self.poison(statement, &error, scope);
        let all = match failure.take() {
            Some(first) if self.may_lack_saved_file(&error, statement) => first,
            Some(first) => first.followed_by(error),
            None => error,
        };
        Ok(!(failure.insert(all).is_full() || may_jump))
    }

    /// An editor shows the types that were found before an error.
    pub(super) fn roll_back_keeping_bindings(&mut self, start: &Mark) {
        let bindings = self.cx.bindings.take();
        self.roll_back(start);
        self.cx.bindings = bindings;
    }

    fn can_skip(&self, error: &Error) -> bool {
        let is_final = match error.cause {
            Cause::Program | Cause::Reported => true,
            // Inside a loop, unrolling may still give the constant.
            Cause::NeedsConstant(_) => self.loop_memo.depth == 0,
            Cause::Limit | Cause::TooLarge | Cause::Exit | Cause::CommandLine(_) => false,
        };
        self.recovers && !self.frame.is_library && is_final
    }

    /// Whether the error may be about a file that a failed statement would have saved.
    fn may_lack_saved_file(&self, error: &Error, statement: Span) -> bool {
        error.diagnostic.title().starts_with("cannot read")
            && self.files.reads.get(&statement.file).is_some_and(|reads| reads.has("save"))
    }

    /// Poisons what the statement may have set. Says whether it may also have jumped over the rest of its block.
    fn poison(&mut self, statement: Span, error: &Error, scope: &Scope) -> bool {
        let text = self.sources.text(statement);
        let Footprint { written, may_return, may_leave_loop } = Footprint::of(text);
        let blamed = error.diagnostic.span().map(|span| self.sources.text(span));
        // Where the syntax is wrong, any new name may have been meant as a declaration.
        let is_new = |name: &&str| scope.find(name).is_none() && !self.library.has(name) && Some(*name) != blamed;
        let names: Vec<Rc<str>> = partial::names(text).filter(is_new).chain(written).map(Rc::from).collect();
        let poison = Conflict { span: statement, note: String::new(), help: "", cause: Cause::Reported };
        let poison = Value::Conflict(Rc::new(poison));
        for name in names {
            match scope.find_in_function(&name) {
                Some(variable) => self.variables.assign(&variable, poison.clone()),
                None => self.variables.declare(scope, &name, poison.clone(), None),
            }
        }
        may_return && self.frame.calls > 0 || may_leave_loop && !self.frame.loops.is_empty()
    }
}
