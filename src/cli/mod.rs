//! The commands: `run`, `check`, `ir` and `emit`.

mod arguments;
mod compile;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Mutex;
use std::{fs, panic, thread};

use clap::Parser;
use tl_runtime::device::DeviceId;
use tl_runtime::plan::Plan;
use tl_runtime::{Machine, RunError};

use self::arguments::{Command, KernelFormat};
use crate::diagnostic::Diagnostic;
use crate::elaborate::Failure;
use crate::lower::{Lowered, lower};
use crate::source::Sources;

/// Every stage recurses over the program's nesting, which the parser and the elaborator limit to fit in this.
const STACK_BYTES: usize = 256 << 20;

pub fn main() -> ExitCode {
    static LAST_PANIC: Mutex<String> = Mutex::new(String::new());
    let command = Command::parse();
    // Not printed at once: a panic that is caught, as a damaged tokenizer's is, becomes an ordinary error.
    panic::set_hook(Box::new(|panic| LAST_PANIC.lock().map_or((), |mut last| *last = panic.to_string())));
    let problem = match thread::Builder::new().stack_size(STACK_BYTES).spawn(move || exit_code(&command)) {
        Ok(thread) => match thread.join() {
            Ok(code) => return code,
            Err(_) => bug(&LAST_PANIC.lock().map(|last| last.clone()).unwrap_or_default()),
        },
        Err(cause) => Diagnostic::error(format!("cannot start the compiler's thread: {cause}")),
    };
    problem.print(&Sources::default());
    ExitCode::FAILURE
}

fn exit_code(command: &Command) -> ExitCode {
    let mut sources = Sources::default();
    let (problem, code) = match execute(command, &mut sources) {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Program(diagnostic)) => (diagnostic, 1),
        Err(Failure::CommandLine(message)) => (Diagnostic::error(message), 2),
    };
    problem.print(&sources);
    ExitCode::from(code)
}

fn execute(command: &Command, sources: &mut Sources) -> Result<(), Failure> {
    let (arguments, last_pass) = match command {
        Command::Ir { program, after } => (program, after.as_deref()),
        Command::Run { program, .. } | Command::Check(program) | Command::Emit { program, .. } => (program, None),
    };
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    let threads = arguments.threads.map_or_else(cores, |threads| threads.get().into());
    let mut machine = Machine::new(arguments.gpu.into(), threads, Box::new(io::stdout()));
    machine.seed(arguments.seed);
    let program = compile::compile(sources, &mut machine, arguments, last_pass)?;
    Ok(match command {
        Command::Check(_) => Ok(()),
        Command::Ir { .. } => print(&program.text(sources)),
        Command::Run { report, .. } => run(&mut machine, &lower(&program, sources), report.as_deref()),
        Command::Emit { format, arch, out, .. } => emit(&lower(&program, sources).plan, *format, arch, out),
    }?)
}

fn run(machine: &mut Machine, Lowered { plan, spans }: &Lowered, report_path: Option<&Path>) -> Result<(), Diagnostic> {
    // Better to hear of a wrong path now than after a long run.
    if let Some(path) = report_path {
        fs::File::options().append(true).create(true).open(path).map_err(|cause| cannot_write(path, &cause))?;
    }
    let outcome = machine.open_gpus(plan).and_then(|notice| {
        notice.inspect(|notice| note(notice));
        machine.run(plan, report_path.is_some())
    });
    match outcome {
        Ok(report) => report_path.map_or(Ok(()), |path| write(path, report.to_json(plan).as_bytes())),
        Err(RunError { error, .. }) if error.output_closed => Ok(()),
        Err(RunError { error, origin }) => {
            let placed =
                origin.iter().fold(Diagnostic::error(error.message), |problem, at| problem.at(spans[at.0], ""));
            Err(error.help.into_iter().fold(placed, Diagnostic::help))
        }
    }
}

/// Files are named after the kernels in `tl ir`.
fn emit(plan: &Plan, format: KernelFormat, arch: &str, folder: &Path) -> Result<(), Diagnostic> {
    let on_gpus = plan.launches.iter().filter(|launch| launch.device != DeviceId::Cpu);
    let positions: BTreeSet<usize> = on_gpus.map(|launch| launch.kernel).collect();
    if positions.is_empty() {
        note("this program has no GPU kernels; `--device cuda` puts the work that has no annotation on the GPU");
    }
    let kernels: Vec<_> = positions.iter().map(|&position| plan.kernels[position].clone()).collect();
    let (format, extension) = format.with_extension();
    let files = tl_runtime::cuda::emit(&kernels, format, arch).map_err(Diagnostic::error)?;
    fs::create_dir_all(folder).map_err(|cause| cannot_write(folder, &cause))?;
    let mut named = positions.iter().map(|position| folder.join(format!("k{position}.{extension}"))).zip(files);
    named.try_for_each(|(path, contents)| write(&path, &contents))
}

fn write(path: &Path, contents: &[u8]) -> Result<(), Diagnostic> {
    fs::write(path, contents).map_err(|cause| cannot_write(path, &cause))
}

fn cannot_write(path: &Path, cause: &io::Error) -> Diagnostic {
    Diagnostic::error(format!("cannot write `{}`: {cause}", path.display()))
}

fn print(text: &str) -> Result<(), Diagnostic> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => Err(Diagnostic::error(format!("cannot print: {cause}"))),
        _ => Ok(()),
    }
}

fn note(text: &str) {
    // With no stderr there is nobody to tell.
    let _ = writeln!(io::stderr(), "note: {text}");
}

fn bug(what: &str) -> Diagnostic {
    Diagnostic::error(format!("internal error: {what}"))
        .note("this is a bug in tl, not in your program; please report it with the program")
}

impl From<Diagnostic> for Failure {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Program(diagnostic)
    }
}
