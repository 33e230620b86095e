//! A session's state: one top scope that many entries share, and the tensors in it.
//!
//! Each entry becomes a function. Its parameters are the session's tensors that it uses, and its results are its
//! live-outs. Until its call has succeeded and it is committed, the variables can be put back as they were.

mod live_outs;
mod parameters;
mod recipe;
mod tensors;

use std::collections::HashMap;
use std::mem::take;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;

use tl_runtime::Environment;
use tl_runtime::device::DeviceId;

use self::live_outs::LiveOuts;
pub use self::parameters::{Extent, Layout, Parameter, TensorParameter};
use self::tensors::SessionTensors;
use super::flow::Evaluated;
use super::lost_updates::Reads;
use super::variables::Variables;
use super::{Elaborated, Evaluator, names};
use crate::ir::{self, Builder, Control, Instruction, Op};
use crate::library::{Caller, CommandLine, Context, Result, Scope, Time, Value, Variable};
use crate::source::{Diagnostic, FileId, Sources, Span};
use crate::syntax::tree::{Block, StatementKind};

pub struct SessionState {
    top: Rc<Scope>,
    tensors: SessionTensors,
    default_device: DeviceId,
    environment: Environment,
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
    /// It is called with these parameters. They come first among the function's own, and what it returns are the
    /// function's only results, so the entry cannot be committed.
    Call(&'a [Parameter]),
}

/// An entry that has been elaborated. Dropping it takes it back.
pub struct Entry<'a> {
    tensors: &'a mut SessionTensors,
    undo: Undo,
    live_outs: Option<LiveOuts>,
    /// The session's tensors, for the function's last parameters.
    pub arguments: Vec<tl_runtime::Value>,
    pub answer: Value,
}

/// What the evaluator has made of an entry.
struct Evaluation {
    answer: Value,
    body: ir::Block,
    calls: ir::InlinedCalls,
    warnings: Vec<Diagnostic>,
}

/// Puts a scope back as it was when it is dropped, which a panic does too.
struct Undo {
    scope: Rc<Scope>,
    before: Option<Vec<(Rc<Variable>, Value)>>,
}

impl SessionState {
    pub fn new(default_device: DeviceId, environment: Environment) -> Self {
        let (tensors, reads) = Default::default();
        Self { top: Scope::of_function(None), tensors, default_device, environment, clock: 0, library: None, reads }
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
        let Evaluation { answer, mut body, calls, warnings } = self.evaluate(sources, file, ending)?;
        let arguments = self.tensors.bind(&mut body, whole);
        let live_outs = (!matches!(ending, Ending::Call(_))).then(|| {
            LiveOuts::yield_from(&mut body, (&self.top, undo.changed(), &answer), &mut self.tensors, sources, whole)
        });
        let function = ir::Function::renumbered(&self.tensors.values, body, calls);
        self.tensors.forget_entry_values();
        Ok((
            Entry { tensors: &mut self.tensors, undo, live_outs, arguments, answer },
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
            CommandLine::new(Vec::new()),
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
            evaluator.report_slow_ranges(result)
        };
        let answer = panic::catch_unwind(AssertUnwindSafe(evaluate));
        let Evaluator { cx, variables, library, files, .. } = evaluator;
        let (values, mut body, calls) = cx.builder.into_parts();
        (self.clock, self.library, self.reads) = (variables.now().time, Some(library), files.reads);
        self.tensors.values = values;

        let answer = answer.unwrap_or_else(|bug| panic::resume_unwind(bug)).map_err(|error| error.diagnostic)?;
        if let Ending::Call(_) = ending {
            let results = answer.leaves().filter_map(Value::id).collect();
            body.instructions.push(Instruction::new(Op::Control(Control::Yield), results, Vec::new(), cx.site.span));
        }
        Ok(Evaluation { answer, body, calls, warnings: cx.warnings })
    }
}

impl Drop for SessionState {
    /// A function and the scope that it is in hold each other.
    fn drop(&mut self) {
        self.top.restore(Vec::new());
    }
}

impl Entry<'_> {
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
            Ending::Call(parameters) => self.call_with_parameters(&value, parameters)?,
        })
    }

    /// Gives a list of the leaves of what `function` returns, each of which is an IR value.
    fn call_with_parameters(&mut self, function: &Value, parameters: &[Parameter]) -> Result<Value> {
        let mut symbols = Vec::new();
        let arguments = parameters.iter().map(|parameter| parameter.emit(&mut self.cx, &mut symbols));
        let arguments = arguments.collect::<Result<_>>()?;
        let returned = self.call(function, arguments)?;
        let result = |leaf: &Value| match (leaf, leaf.kind()) {
            (Value::Tensor(_), _) => Ok(leaf.clone()),
            (_, Some(kind)) => Ok(Value::run_time(self.cx.operand(leaf), kind)),
            _ => Err(self.cx.mismatch("a compiled function's result", "a tensor, a number or a string", leaf)),
        };
        returned.leaves().filter(|leaf| !leaf.is_none()).map(result).collect::<Result<_>>().map(Value::list)
    }
}
