//! One REPL: its session, and how entries get to that and their answers to the screen.

use std::io;
use std::panic::{self, AssertUnwindSafe};

use tl_runtime::Environment;

use super::screen::Screen;
use super::{commands, help};
use crate::cli::flags::Flags;
use crate::cli::output::{last_panic, note, notify};
use crate::cli::show::{self, Style};
use crate::driver::{Finished, Session};
use crate::elaborate::Ending;
use crate::ir::Function;
use crate::library::Value;
use crate::source::{Diagnostic, FileId};

pub struct Workspace {
    pub session: Session,
    pub screen: Screen,
    pub style: Style,
    /// What an entry has given to `exit`.
    pub exit_status: Option<u8>,
    seed: i64,
    is_interactive: bool,
    entries: usize,
}

impl Workspace {
    pub fn new(flags: &Flags, environment: Environment, is_interactive: bool) -> Self {
        let screen = Screen::default();
        let mut machine = flags.machine_printing_to(Box::new(screen.clone()), environment);
        if !is_interactive {
            machine.set_input(Box::new(|_| Err(io::Error::other("the REPL takes its entries from there"))));
        }
        let settings = flags.settings(&mut machine);
        let (style, session) = (Style::plain(settings.default_device), Session::new(machine, settings, notify));
        Self { session, screen, style, exit_status: None, seed: flags.seed, is_interactive, entries: 0 }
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

    /// Runs one entry or command, and prints its error if it has one. Says whether it succeeded.
    fn attempt(&mut self, bytes: &[u8]) -> bool {
        self.session.interrupt().clear();
        self.entries += 1;
        let entry = &*String::from_utf8_lossy(bytes);
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| match entry.trim_start().strip_prefix(':') {
            _ if entry.as_bytes() != bytes => self.source(bytes).map(drop),
            Some(command) => commands::execute(self, command),
            None => self.evaluate(entry).map(drop),
        }));
        self.session.machine.release_unused();
        self.exit_status = self.session.machine.take_exit_status();
        self.exit_status.inspect(|_| self.screen.close());
        let problem = outcome.unwrap_or_else(|_| Err(last_panic())).err().filter(|_| !self.screen.is_closed());
        if self.is_interactive {
            self.screen.end_line();
        }
        match &problem {
            None => {}
            Some(_) if self.session.interrupt().is_raised() => {
                // The terminal has echoed `^C`.
                if self.is_interactive {
                    self.screen.say("");
                }
                note("interrupted; the variables are as they were before this entry");
            }
            Some(problem) => {
                help::habit(entry).into_iter().fold(problem.clone(), Diagnostic::help).print(&self.session.sources)
            }
        }
        problem.is_none()
    }

    /// Runs `code`, and shows the value that it ends in.
    pub fn evaluate(&mut self, code: &str) -> Result<Finished, Diagnostic> {
        let file = self.source(code)?;
        let finished = self.session.enter(file, Ending::Answer(show::with_texts))?;
        self.style.answer(&finished.answer, &self.session.sources).inspect(|shown| self.screen.say(shown));
        Ok(finished)
    }

    /// The value that `code` would end in, and its function before the passes. Nothing runs, and no variable changes.
    pub fn preview(&mut self, code: &str) -> Result<(Value, Function), Diagnostic> {
        let file = self.source(code)?;
        self.session.preview(file)
    }

    pub fn reset(&mut self) {
        self.session.forget_variables();
        self.session.machine.seed(self.seed);
    }

    pub fn source(&mut self, code: impl AsRef<[u8]>) -> Result<FileId, Diagnostic> {
        self.session.sources.read_from(&format!("<entry {}>", self.entries), code.as_ref())
    }
}
