//! A session's state: one top scope that many entries share, and the tensors in it.
//!
//! Each entry becomes a function. Its parameters are the session's tensors that it uses, and its results are its
//! live-outs. Until its call has succeeded and it is committed, the variables can be put back as they were.

mod live_outs;
mod parameters;
mod recipe;
mod signature;
mod tensors;

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use tl_runtime::Environment;
use tl_runtime::device::DeviceId;

use self::live_outs::LiveOuts;
pub use self::parameters::{Extent, Layout, Parameter, TensorParameter};
pub use self::signature::{CallForm, Signature, Structure, Vjp};
use self::tensors::SessionTensors;
use super::flow::Evaluated;
use super::lost_updates::Reads;
use super::variables::Variables;
use super::{Elaborated, Evaluator, names};
use crate::ir::{self, Builder, Control, Instruction, Op, Type};
use crate::library::{CommandLine, Context, Observation, Result, Scope, Time, Value, Variable};
use crate::source::{Diagnostic, FileId, Sources, Span};
use crate::syntax::tree::{Block, StatementKind};

pub struct SessionState {
    top: Rc<Scope>,
    tensors: SessionTensors,
    default_device: DeviceId,
    environment: Environment,
    /// The `name=value` pairs that `arg` reads.
    pub named_values: Vec<(String, String)>,
    clock: Time,
    /// These two are lent to each entry's evaluator.
    library: Option<names::Library>,
    reads: HashMap<FileId, Reads>,
}

/// What becomes of the expression that a source ends in.
#[derive(Clone, Copy)]
pub enum Ending<'a> {
    /// It needs an effect, as in a program's file.
    Unused,
    /// This may add to the function, and gives what the entry is to answer.
    Answer(fn(&mut Context, Value) -> Result<Value>),
    /// It is called or read. The signature's parameters come first among the function's own, and the leaves of the
    /// answer are the function's only results, so the entry cannot be committed.
    Call(Signature<'a>),
}

/// An entry that has been elaborated. Dropping it takes it back.
pub struct Entry<'a> {
    tensors: &'a mut SessionTensors,
    undo: Undo,
    live_outs: Option<LiveOuts>,
    /// The session's tensors, for the function's last parameters.
    pub arguments: Vec<tl_runtime::Value>,
    pub answer: Value,
    /// The function's parameters that are ints, as the answer's sizes know them.
    pub int_parameters: Vec<ir::Value>,
    pub observations: Vec<Observation>,
    /// See [`Context::widenings`].
    pub widenings: HashSet<Span>,
}

/// What the evaluator has made of an entry.
struct Evaluation {
    answer: Value,
    body: ir::Block,
    calls: ir::InlinedCalls,
    warnings: Vec<Diagnostic>,
    observations: Vec<Observation>,
    widenings: HashSet<Span>,
}

/// Puts a scope back as it was when it is dropped, which a panic does too.
struct Undo {
    scope: Rc<Scope>,
    before: Option<Vec<(Rc<Variable>, Value)>>,
}

impl SessionState {
    pub fn new(default_device: DeviceId, environment: Environment) -> Self {
        let (top, (tensors, named_values, reads)) = (Scope::of_function(None), Default::default());
        Self { top, tensors, default_device, environment, named_values, clock: 0, library: None, reads }
    }

    /// In the order of their declarations. Every size in them is a constant.
    pub fn variables(&self) -> Vec<(Rc<str>, Value)> {
        self.top.own_variables().iter().map(|variable| (variable.name.clone(), variable.value())).collect()
    }

    /// Parses and elaborates `file` in the top scope.
    pub fn enter(
        &mut self,
        sources: &mut Sources,
        file: FileId,
        ending: Ending,
    ) -> std::result::Result<(Entry<'_>, Elaborated), Diagnostic> {
        let whole = Span::new(file, 0..sources.contents(file).trim_end().len());
        let undo = Undo { scope: self.top.clone(), before: Some(self.top.snapshot()) };
        let Evaluation { answer, mut body, calls, warnings, observations, widenings } =
            self.evaluate(sources, file, ending)?;
        let is_int = |parameter: &ir::Value| self.tensors.values[*parameter].ty == Type::INT;
        let int_parameters = body.parameters.iter().copied().filter(is_int).collect();
        let arguments = self.tensors.bind(&mut body, whole);
        let live_outs = (!matches!(ending, Ending::Call(_))).then(|| {
            LiveOuts::yield_from(&mut body, (&self.top, undo.changed(), &answer), &mut self.tensors, sources, whole)
        });
        let function = ir::Function::renumbered(&self.tensors.values, body, calls);
        self.tensors.forget_entry_values();
        let tensors = &mut self.tensors;
        Ok((
            Entry { tensors, undo, live_outs, arguments, answer, int_parameters, observations, widenings },
            Elaborated { function, warnings },
        ))
    }

    fn evaluate(
        &mut self,
        sources: &mut Sources,
        file: FileId,
        ending: Ending,
    ) -> std::result::Result<Evaluation, Diagnostic> {
        self.tensors.forget_entry_values();
        let mut cx = Context::new(
            Span::new(file, 0..0),
            self.default_device,
            CommandLine::new(self.named_values.clone()),
            self.environment.clone(),
        );
        cx.builder = Builder::with_values(take(&mut self.tensors.values));
        let mut evaluator = Evaluator::new(sources, cx);
        if let Some(library) = self.library.take() {
            evaluator.library = library;
        }
        (evaluator.variables, evaluator.files.reads) = (Variables::starting_at(self.clock), take(&mut self.reads));

        // The session must get back what it lent even after a bug in the compiler, or it would lose every tensor.
        let evaluate = || {
            let result = evaluator.in_file(file, |this, tree| this.entry(tree, ending, &self.top));
            let answer = evaluator.report_slow_ranges(result)?;
            let leaves = answer.passed_leaves().filter(|_| matches!(ending, Ending::Call(_)));
            let results = leaves.map(|leaf| evaluator.cx.operand(leaf)).collect();
            Result::Ok((answer, results))
        };
        let answer = panic::catch_unwind(AssertUnwindSafe(evaluate));
        let Evaluator { cx, variables, library, files, .. } = evaluator;
        let (values, mut body, calls) = cx.builder.into_parts();
        (self.clock, self.library, self.reads) = (variables.now().time, Some(library), files.reads);
        self.tensors.values = values;

        let outcome = answer.unwrap_or_else(|bug| panic::resume_unwind(bug));
        let (answer, results) = outcome.map_err(|error| error.diagnostic)?;
        // Only a file's top level is checked. A function that has not been called yet may still ask for a name.
        let is_quoted = |name: &str| {
            let quoted = [format!("\"{name}\""), format!("'{name}'")];
            sources.user_files().any(|file| quoted.iter().any(|quoted| sources.contents(file).contains(quoted)))
        };
        match ending {
            Ending::Unused => cx.command_line.unused(is_quoted).map_or(Ok(()), |it| Err(Diagnostic::error(it)))?,
            Ending::Answer(_) => {}
            Ending::Call(Signature { form, .. }) => {
                if form.is_some_and(|form| !form.vjps.is_empty()) {
                    signature::drop_effects(&mut body);
                }
                body.instructions.push(Instruction::new(
                    Op::Control(Control::Yield),
                    results,
                    Vec::new(),
                    cx.site.span,
                ));
            }
        }
        let (warnings, observations, widenings) = (cx.warnings, cx.observations, cx.widenings);
        Ok(Evaluation { answer, body, calls, warnings, observations, widenings })
    }
}

impl Drop for SessionState {
    /// A function and the scope that it is in hold each other.
    fn drop(&mut self) {
        self.top.restore(Vec::new());
    }
}

impl Entry<'_> {
    /// The names of the variables that it declares or assigns to.
    pub fn changed_names(&self) -> Vec<String> {
        self.undo.changed().iter().map(|variable| variable.name.to_string()).collect()
    }

    /// Makes the entry final, given the results of its call. Gives its answer, in which every number is a constant.
    pub fn commit(mut self, results: Vec<tl_runtime::Value>) -> Value {
        let live_outs = self.live_outs.expect("an entry that ends in a call is not committed");
        self.undo.before = None;
        live_outs.settle(results, self.tensors, &self.answer)
    }
}

impl Undo {
    /// The scope's variables that have been declared or assigned to since it was made.
    fn changed(&self) -> Vec<Rc<Variable>> {
        let before: HashMap<Time, &Value> =
            self.before.iter().flatten().map(|(old, value)| (old.created_at, value)).collect();
        let is_unchanged = |variable: &Rc<Variable>| {
            before.get(&variable.created_at).is_some_and(|old| old.is_identical(&variable.value()))
        };
        self.scope.own_variables().into_iter().filter(|variable| !is_unchanged(variable)).collect()
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        if let Some(before) = self.before.take() {
            self.scope.restore(before);
        }
    }
}

impl Evaluator<'_> {
    fn entry(&mut self, tree: &Block, ending: Ending, top: &Rc<Scope>) -> Evaluated {
        let last = tree.statements.split_last().filter(|_| !matches!(ending, Ending::Unused));
        let Some((StatementKind::Expr(expr), earlier)) = last.map(|(last, earlier)| (&last.kind, earlier)) else {
            return match ending {
                Ending::Call(_) => Err(self.cx.error("this must end in a function to call").into()),
                Ending::Unused | Ending::Answer(_) => self.statements(&tree.statements, false, top),
            };
        };
        self.statements(earlier, false, top)?;
        let effects = self.cx.effects;
        let value = match self.evaluate_tail(expr, top)? {
            // A file may have this statement too, since it never uses the value.
            Value::Conflict(_) if self.cx.effects > effects => Value::None,
            Value::Conflict(conflict) => return Err(self.conflict_error(&conflict, "this value", expr.span).into()),
            value => value,
        };
        self.here(expr.span);
        Ok(match ending {
            Ending::Unused => value,
            Ending::Answer(answer) => answer(&mut self.cx, value)?,
            Ending::Call(signature) => self.call_from_outside(&value, signature)?,
        })
    }
}
