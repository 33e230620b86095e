//! A session: variables that last from entry to entry, and the machine that holds their tensors.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tl_runtime::{Interrupt, Machine};

use super::{CompiledFunction, Executable, Notice};
use crate::elaborate::{Elaborated, Ending, Parameter, SessionState, with_stack};
use crate::ir::{self, Op, Transfer};
use crate::library::Value;
use crate::passes::{Settings, schedule};
use crate::source::{Diagnostic, FileId, Sources};

pub struct Session {
    state: SessionState,
    pub machine: Machine,
    /// Every entry so far, and what those imported. A diagnostic is rendered with these.
    pub sources: Sources,
    pub(crate) settings: Settings,
    notify: Box<dyn Fn(Notice)>,
}

/// An entry that has run.
pub struct Finished {
    pub answer: Value,
    pub compiling: Duration,
    pub running: Duration,
}

impl Session {
    /// Programs are compiled with the machine's files, and its interrupt flag stops compiling as well as running.
    pub fn new(machine: Machine, settings: Settings, notify: impl Fn(Notice) + 'static) -> Self {
        let state = SessionState::new(settings.default_device, machine.environment().clone());
        Self { state, machine, sources: Sources::default(), settings, notify: Box::new(notify) }
    }

    /// The flag that stops this session's work. A clone can be raised from another thread.
    pub fn interrupt(&self) -> &Interrupt {
        &self.machine.environment().interrupt
    }

    /// Runs a program's text, and keeps its variables. After an error they are as they were.
    pub fn run(&mut self, name: &str, text: &str) -> Result<(), Diagnostic> {
        let file = self.sources.read_from(name, text.as_bytes())?;
        self.enter(file, Ending::Unused).map(drop)
    }

    /// Compiles the function that `expression` gives, such as `model.forward`, and loads it on the machine.
    pub fn compile(&mut self, expression: &str, parameters: &[Parameter]) -> Result<CompiledFunction, Diagnostic> {
        let file = self.sources.read_from("<call>", expression.as_bytes())?;
        let Self { state, machine, sources, settings, notify } = self;
        with_stack(|| {
            let (entry, elaborated) = state.enter(sources, file, Ending::Call(parameters))?;
            let executable = load(elaborated, sources, settings, machine, notify)?;
            Ok(CompiledFunction { executable, parameters: parameters.to_vec(), captured: entry.arguments })
        })
    }

    pub(crate) fn enter(&mut self, file: FileId, ending: Ending) -> Result<Finished, Diagnostic> {
        let Self { state, machine, sources, settings, notify } = self;
        with_stack(|| {
            let start = Instant::now();
            let (entry, elaborated) = state.enter(sources, file, ending)?;
            let executable = load(elaborated, sources, settings, machine, notify)?;
            let loaded = Instant::now();
            let (results, running) = (executable.call(machine, &entry.arguments)?, loaded.elapsed());
            Ok(Finished { answer: entry.commit(results), compiling: loaded - start, running })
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
    let mut pins = false;
    function.body.walk(&mut |instruction| pins |= instruction.op == Op::Transfer(Transfer::Pin));
    if pins {
        machine.best_device();
    }
    Executable::load(&schedule(function, settings, &machine.environment().interrupt)?, sources, machine, notify)
}
