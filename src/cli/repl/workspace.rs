//! The variables and the machine of one REPL, and the way of an entry through the compiler and onto that machine.

use std::panic::{self, AssertUnwindSafe};
use std::time::{Duration, Instant};

use tl_runtime::{Machine, Transfers, interrupt};

use super::screen::Screen;
use super::show::Style;
use super::{commands, help, show};
use crate::cli::compile::run_passes;
use crate::cli::flags::Flags;
use crate::cli::output::{last_panic, note, run_failure};
use crate::diagnostic::Diagnostic;
use crate::elaborate::{Elaborated, Ending, Session};
use crate::ir::{Op, Program, Transfer};
use crate::library::Value;
use crate::lower::{Lowered, lower};
use crate::passes::Settings;
use crate::source::{FileId, Sources};

/// Answers with the value alone.
const PLAIN: Ending = Ending::Answer(|_, value| Ok(value));

pub struct Workspace {
    /// Before the machine, so that its tensors are dropped first.
    pub session: Session,
    machine: Machine,
    pub sources: Sources,
    pub settings: Settings,
    pub screen: Screen,
    pub style: Style,
    seed: i64,
    is_interactive: bool,
    entries: usize,
}

/// An entry that has run.
pub struct Finished {
    answer: Value,
    pub compiling: Duration,
    pub running: Duration,
}

impl Workspace {
    pub fn new(flags: &Flags, is_interactive: bool) -> Self {
        let screen = Screen::default();
        let mut machine = flags.machine_printing_to(Box::new(screen.clone()));
        let settings = flags.settings(&mut machine);
        let (session, style) = (Session::new(settings.default_device), Style::plain(settings.default_device));
        let (sources, seed) = (Sources::default(), flags.seed);
        Self { session, machine, sources, settings, screen, style, seed, is_interactive, entries: 0 }
    }

    /// Attempts each entry that `read` gives, until `:quit` or until nobody reads the answers. Says whether all succeeded.
    pub fn serve(
        &mut self,
        mut read: impl FnMut(&mut Self) -> Result<Option<Vec<u8>>, Diagnostic>,
    ) -> Result<bool, Diagnostic> {
        let mut all_succeeded = true;
        while !self.screen.is_closed()
            && let Some(entry) = read(self)?
        {
            all_succeeded &= self.attempt(&entry);
        }
        self.screen.failure().map_or(Ok(all_succeeded), Err)
    }

    /// Does what an entry says, or tells why not. Says whether it succeeded.
    fn attempt(&mut self, bytes: &[u8]) -> bool {
        interrupt::clear();
        self.entries += 1;
        let entry = &*String::from_utf8_lossy(bytes);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| match entry.trim_start().strip_prefix(':') {
            _ if entry.as_bytes() != bytes => self.source(bytes).map(drop),
            Some(command) => commands::execute(self, command),
            None => self.evaluate(entry).map(drop),
        }));
        self.machine.release_unused();
        let problem = outcome.unwrap_or_else(|_| Err(last_panic())).err().filter(|_| !self.screen.is_closed());
        if self.is_interactive {
            self.screen.end_line();
        }
        match &problem {
            None => {}
            Some(_) if interrupt::check().is_err() => {
                // The terminal has echoed `^C`.
                if self.is_interactive {
                    self.screen.say("");
                }
                note("interrupted; the variables are as they were before this entry");
            }
            Some(problem) => {
                help::habit(entry).into_iter().fold(problem.clone(), Diagnostic::help).print(&self.sources)
            }
        }
        problem.is_none()
    }

    /// Runs `code`, and shows the value that it ends in.
    pub fn evaluate(&mut self, code: &str) -> Result<Finished, Diagnostic> {
        let file = self.source(code)?;
        let finished = self.run(file, Ending::Answer(show::with_texts))?;
        self.style.answer(&finished.answer, &self.sources).inspect(|shown| self.screen.say(shown));
        Ok(finished)
    }

    pub fn run(&mut self, file: FileId, ending: Ending) -> Result<Finished, Diagnostic> {
        let start = Instant::now();
        let (entry, Elaborated { mut program, warnings }) = self.session.enter(&mut self.sources, file, ending)?;
        warnings.iter().for_each(|warning| warning.print(&self.sources));
        // Only an open GPU can pin memory, and the entry that uses one may come later.
        let mut pins = false;
        program.body.walk(&mut |instruction| pins |= instruction.op == Op::Transfer(Transfer::Pin));
        if pins {
            self.machine.best_device();
        }
        run_passes(&mut program, &self.settings, None)?;
        let Lowered { plan, spans } = lower(&program, &self.sources);
        let compiled = Instant::now();
        let kept = self.machine.open_gpus(&plan).and_then(|notice| {
            notice.inspect(|notice| note(notice));
            self.machine.run_keeping(&plan, entry.recalled())
        });
        let (kept, running) = (kept.map_err(|error| run_failure(error, &spans))?, compiled.elapsed());
        Ok(Finished { answer: entry.commit(kept), compiling: compiled - start, running })
    }

    /// The value that `code` would end in, and its program before the passes. Nothing runs, and no variable changes.
    pub fn elaborate(&mut self, code: &str) -> Result<(Value, Program), Diagnostic> {
        let file = self.source(code)?;
        self.elaborate_file(file)
    }

    pub fn elaborate_file(&mut self, file: FileId) -> Result<(Value, Program), Diagnostic> {
        let (entry, Elaborated { program, .. }) = self.session.enter(&mut self.sources, file, PLAIN)?;
        Ok((entry.answer.clone(), program))
    }

    pub fn reset(&mut self) {
        self.session = Session::new(self.settings.default_device);
        self.machine.seed(self.seed);
    }

    pub fn transfers(&self) -> Transfers {
        self.machine.transfers
    }

    pub fn source(&mut self, code: impl AsRef<[u8]>) -> Result<FileId, Diagnostic> {
        self.sources.read_from(&format!("<entry {}>", self.entries), code.as_ref())
    }
}
