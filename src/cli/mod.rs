//! The `tl` command. Each of its commands is a struct of arguments with an `execute`, in a file of its own.

mod check;
mod compile;
mod completions;
mod doctor;
mod emit;
mod explain;
mod flags;
mod fmt;
mod ir;
mod lsp;
mod mistakes;
mod output;
mod output_files;
mod paths;
mod repl;
mod run;
mod show;
mod signals;
mod test;
mod words;

use std::ffi::OsString;
use std::panic;
use std::process::ExitCode;

use clap::Parser;

pub use self::flags::Flags;
pub use self::output::{hold_back_panics, last_panic};
use crate::elaborate::Failure;
use crate::source::{Diagnostic, Sources};
use crate::stack::with_stack;

/// A small language for tensor programs that plans its own copies between CPU and GPU
#[derive(Parser)]
#[command(name = "tl", version, max_term_width = 120)]
#[command(after_help = "\
Examples:
  tl                              try things out in the REPL
  tl run train.tl steps=200       run a program, and set one of its arguments
  tl run train.tl --device auto   run it on a GPU, if there is one
  tl doctor                       see whether a GPU can be used
  tl explain train.tl             show its copies, waits and kernels
  tl help run                     show a command's flags and more examples")]
enum Command {
    Run(run::Run),
    Check(check::Check),
    Explain(explain::Explain),
    Test(test::Test),
    Fmt(fmt::Fmt),
    Lsp(lsp::Lsp),
    Ir(ir::Ir),
    Emit(emit::Emit),
    Repl(repl::Repl),
    Doctor(doctor::Doctor),
    Completions(completions::Completions),
}

impl Command {
    fn execute(&self, sources: &mut Sources) -> Result<ExitCode, Failure> {
        match self {
            Self::Run(command) => return command.execute(sources),
            Self::Check(command) => command.execute(sources),
            Self::Explain(command) => command.execute(sources),
            Self::Test(command) => return Ok(command.execute()?),
            Self::Fmt(command) => return Ok(command.execute()),
            Self::Lsp(command) => return Ok(command.execute()),
            Self::Ir(command) => command.execute(sources),
            Self::Emit(command) => command.execute(sources),
            Self::Repl(command) => return Ok(command.execute()?),
            Self::Doctor(command) => return command.execute(sources),
            Self::Completions(command) => command.execute(),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs a command line, whose first word is the program's name. It installs handlers for signals and panics.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let arguments = with_default_command(arguments);
    let command = Command::try_parse_from(arguments).unwrap_or_else(|error| mistakes::with_tip(error).exit());
    // The REPL installs its own handlers, with which Ctrl-C only interrupts an entry.
    if !matches!(command, Command::Repl(_)) {
        signals::install_handlers(None);
    }
    hold_back_panics();
    panic::catch_unwind(|| with_stack(|| exit_code(&command))).unwrap_or_else(|_| {
        last_panic().print(&Sources::default());
        ExitCode::FAILURE
    })
}

/// `tl` alone, or with only flags, is `tl repl`.
fn with_default_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let is_flag = |text: &str| text.starts_with("--") && !matches!(text, "--help" | "--version");
    if arguments.get(1).is_none_or(|first| first.to_str().is_some_and(is_flag)) {
        arguments.insert(arguments.len().min(1), "repl".into());
    }
    arguments
}

fn exit_code(command: &Command) -> ExitCode {
    let mut sources = Sources::default();
    let (problems, code) = match command.execute(&mut sources) {
        Ok(code) => return code,
        Err(Failure::Program(diagnostics)) => (diagnostics, 1),
        Err(Failure::CommandLine(message)) => (vec![Diagnostic::error(message)], 2),
    };
    problems.iter().for_each(|problem| problem.print(&sources));
    ExitCode::from(code)
}
