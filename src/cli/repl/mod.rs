//! `tl repl`. Entries come from a `terminal` or a `pipe`, and go to the `workspace`, or to one of its `commands`.

mod commands;
mod complete;
mod help;
mod pipe;
mod screen;
mod terminal;
mod workspace;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::rc::Rc;

use clap::Args;
use tl_formats::Disk;

use self::pipe::Pipe;
use self::terminal::Terminal;
use self::workspace::Workspace;
use super::flags::Flags;
use super::signals;
use crate::source::Diagnostic;

/// Try things out, an entry at a time; `tl` alone does the same
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl                       start it; `:help` lists its commands
  tl repl --device cuda    put the work that has no annotation on the GPU
  tl repl < entries.tl     show what each entry gives, and go on after an error")]
pub struct Repl {
    #[command(flatten)]
    flags: Flags,
}

impl Repl {
    pub fn execute(&self) -> Result<ExitCode, Diagnostic> {
        let environment = Rc::new(Disk::default()).environment();
        signals::install_handlers(Some(environment.interrupt.clone()));
        let is_interactive = io::stdin().is_terminal();
        let mut workspace = Workspace::new(&self.flags, environment, is_interactive);
        let all_succeeded = if is_interactive {
            let mut terminal = Terminal::open()?;
            workspace.screen.say(&help::greeting(workspace.session.settings.default_device));
            workspace.serve(|workspace| Ok(terminal.read(workspace)?.map(String::into_bytes)))?
        } else {
            let mut pipe = Pipe::open();
            workspace.serve(|_| pipe.read())?
        };
        Ok(workspace.exit_status.unwrap_or(u8::from(!all_succeeded && !is_interactive)).into())
    }
}
