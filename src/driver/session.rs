//! A session: variables that last from entry to entry, and the machine that holds their tensors.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tl_runtime::{Interrupt, Machine};

use super::{CompiledFunction, Executable, Notice, schedule_to_fit};
use crate::elaborate::{CallForm, Elaborated, Ending, Parameter, SessionState, Signature, Structure};
use crate::explain::Explanation;
use crate::ir::{self, Op, Transfer};
use crate::library::{Closure, Observation, Value};
use crate::passes::Settings;
use crate::source::{Diagnostic, FileId, Sources, Span};
use crate::stack::with_stack;

pub struct Session {
    state: SessionState,
    pub machine: Machine,
    /// Every entry so far, and what those imported. A diagnostic is rendered with these.
    pub sources: Sources,
    pub(crate) settings: Settings,
    pub(super) notify: Box<dyn Fn(Notice)>,
    /// The source of each expression that has been compiled, so that compiling it again adds none.
    expressions: HashMap<String, FileId>,
}

/// A call that has been elaborated.
pub(super) struct Traced {
    pub elaborated: Elaborated,
    pub answer: Value,
    pub int_parameters: Vec<ir::Value>,
    pub widenings: HashSet<Span>,
    observations: Vec<Observation>,
    parameters: Vec<Parameter>,
    captured: Vec<tl_runtime::Value>,
}

/// An entry that has run.
pub struct Finished {
    pub answer: Value,
    /// The variables that it declared or assigned to.
    pub changed: Vec<String>,
    pub compiling: Duration,
    pub running: Duration,
}

impl Session {
    /// Programs are compiled with the machine's files, and its interrupt flag stops compiling as well as running.
    pub fn new(machine: Machine, settings: Settings, notify: impl Fn(Notice) + 'static) -> Self {
        let state = SessionState::new(settings.default_device, machine.environment().clone());
        let (sources, expressions) = Default::default();
        Self { state, machine, sources, settings, notify: Box::new(notify), expressions }
    }

    /// Sets the `name=value` pairs that `arg` reads.
    pub fn set_named_values(&mut self, values: Vec<(String, String)>) {
        self.state.named_values = values;
    }

    /// The flag that stops this session's work. A clone can be raised from another thread.
    pub fn interrupt(&self) -> &Interrupt {
        &self.machine.environment().interrupt
    }

    /// Runs a program's text, keeps its variables, and names those that it changed. After an error they are as they were.
    pub fn run(&mut self, name: &str, text: &str) -> Result<Vec<String>, Diagnostic> {
        let file = self.sources.read_from(name, text.as_bytes())?;
        Ok(self.enter(file, Ending::Unused)?.changed)
    }

    /// As [`Self::run`], for a program on the disk.
    pub fn run_file(&mut self, path: &Path) -> Result<Vec<String>, Diagnostic> {
        let file = self.sources.read(path)?;
        Ok(self.enter(file, Ending::Unused)?.changed)
    }

    /// The name of each variable, and whether it is a function.
    pub fn names(&self) -> Vec<(String, bool)> {
        self.variables().iter().map(|(name, value)| (name.to_string(), matches!(value, Value::Function(_)))).collect()
    }

    /// Compiles the function that `expression` gives, such as `model.forward`, and loads it on the machine.
    pub fn compile(&mut self, expression: &str, parameters: &[Parameter]) -> Result<CompiledFunction, Diagnostic> {
        let form = CallForm { positional: vec![Structure::Leaf; parameters.len()], ..CallForm::default() };
        let traced = self.trace(expression, Signature { path: &[], form: Some(&form), parameters })?;
        self.load(traced)
    }

    pub(super) fn trace(&mut self, expression: &str, signature: Signature) -> Result<Traced, Diagnostic> {
        let file = match self.expressions.get(expression) {
            Some(&file) => file,
            None => self.sources.read_from("<call>", expression.as_bytes())?,
        };
        self.expressions.insert(expression.to_owned(), file);
        with_stack(|| {
            let (entry, elaborated) = self.state.enter(&mut self.sources, file, Ending::Call(signature))?;
            Ok(Traced {
                elaborated,
                answer: entry.answer,
                int_parameters: entry.int_parameters,
                widenings: entry.widenings,
                observations: entry.observations,
                parameters: signature.parameters.to_vec(),
                captured: entry.arguments,
            })
        })
    }

    pub(super) fn load(&mut self, traced: Traced) -> Result<CompiledFunction, Diagnostic> {
        let Traced { elaborated, answer, observations, parameters, captured, .. } = traced;
        let Self { machine, sources, settings, notify, .. } = self;
        with_stack(|| {
            let executable = load(elaborated, sources, settings, machine, notify)?;
            Ok(CompiledFunction { executable, parameters, captured, structure: Structure::of(&answer), observations })
        })
    }

    /// The text of `tl explain` for a call of the function at `path` in a variable.
    pub(super) fn explain(&self, traced: Traced, variable: &str, path: &[usize]) -> Result<String, Diagnostic> {
        let whole = self.variables().into_iter().find(|(name, _)| **name == *variable);
        let defined_in = whole.and_then(|(_, whole)| Some(Closure::of(whole.part_along(path)?)?.function.span.file));
        let main = defined_in.filter(|&file| !self.sources.is_library(file)).unwrap_or(self.expressions[variable]);
        with_stack(|| {
            let function = schedule_to_fit(traced.elaborated.function, &self.settings, &self.sources, &self.machine)?;
            let lowered = function.lower(&self.sources)?;
            Ok(Explanation::new(&function, &lowered, &self.machine, main, &self.sources)?.text(false, None))
        })
    }

    pub(crate) fn enter(&mut self, file: FileId, ending: Ending) -> Result<Finished, Diagnostic> {
        let Self { state, machine, sources, settings, notify, .. } = self;
        with_stack(|| {
            let start = Instant::now();
            let (entry, elaborated) = state.enter(sources, file, ending)?;
            let executable = load(elaborated, sources, settings, machine, notify)?;
            let loaded = Instant::now();
            let (results, running) = (executable.call(machine, &entry.arguments)?, loaded.elapsed());
            let changed = entry.changed_names();
            Ok(Finished { answer: entry.commit(results), changed, compiling: loaded - start, running })
        })
    }

    /// The value that `file` would end in, and its function before the passes. Nothing runs, and no variable changes.
    pub(crate) fn preview(&mut self, file: FileId) -> Result<(Value, ir::Function), Diagnostic> {
        with_stack(|| {
            let (entry, elaborated) =
                self.state.enter(&mut self.sources, file, Ending::Answer(|_, value| Ok(value)))?;
            Ok((entry.answer, elaborated.function))
        })
    }

    /// The variables, in the order of their declarations. Every size in them is a constant.
    pub(crate) fn variables(&self) -> Vec<(Rc<str>, Value)> {
        self.state.variables()
    }

    pub fn forget_variables(&mut self) {
        self.state = SessionState::new(self.settings.default_device, self.machine.environment().clone());
    }
}

fn load(
    Elaborated { function, warnings }: Elaborated,
    sources: &Sources,
    settings: &Settings,
    machine: &mut Machine,
    notify: &dyn Fn(Notice),
) -> Result<Executable, Diagnostic> {
    warnings.iter().for_each(|warning| notify(Notice::Warning(warning, sources)));
    // Only an open GPU can pin memory, and the entry that uses one may come later.
    if function.body.has(&|op| *op == Op::Transfer(Transfer::Pin)) {
        machine.best_device();
    }
    Executable::load(&schedule_to_fit(function, settings, sources, machine)?, sources, machine, notify)
}
