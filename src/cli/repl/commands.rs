//! The entries that start with `:`.

use std::path::Path;

use tl_kernels::cuda::{self, Target, Variant};
use tl_runtime::device::DeviceId;

use super::help;
use super::workspace::Workspace;
use crate::cli::emit::gpu_kernels;
use crate::cli::output::note;
use crate::driver::{Session, schedule_to_fit};
use crate::elaborate::Ending;
use crate::explain::Explanation;
use crate::explain::readable::duration;
use crate::passes::schedule;
use crate::source::{Diagnostic, did_you_mean};

type Done = Result<(), Diagnostic>;

pub struct Command {
    pub name: &'static str,
    /// In square brackets if it may be left out.
    pub argument: &'static str,
    pub summary: &'static str,
    run: fn(&mut Workspace, &str) -> Done,
}

const CODE: &str = "CODE";
const TEMPLATES: &str = "// The templates that all kernels share are left out here; `tl emit` writes whole files.\n";

pub const COMMANDS: &[Command] = &[
    Command { name: "help", argument: "[NAME]", summary: "this list, or what a function or keyword does", run: help },
    Command { name: "type", argument: CODE, summary: "its type, without running it", run: type_of },
    Command { name: "ir", argument: CODE, summary: "its IR after the last pass, without running it", run: ir },
    Command { name: "cuda", argument: CODE, summary: "its GPU kernels in CUDA C++, without running it", run: cuda },
    Command {
        name: "explain",
        argument: CODE,
        summary: "its copies, waits and kernels, without running it",
        run: explain,
    },
    Command { name: "time", argument: CODE, summary: "run it, and say how long that took", run: time },
    Command { name: "vars", argument: "", summary: "each variable's type, device and bytes", run: vars },
    Command { name: "load", argument: "FILE", summary: "run a program, and keep its variables", run: load },
    Command {
        name: "reset",
        argument: "",
        summary: "forget all variables, and start the random numbers anew",
        run: reset,
    },
    Command { name: "quit", argument: "", summary: "leave, as Ctrl-D does", run: quit },
];

/// `entry` is what follows the colon.
pub fn execute(workspace: &mut Workspace, entry: &str) -> Done {
    let (name, argument) = split(entry);
    let Some(command) = COMMANDS.iter().find(|command| command.name == name) else {
        let names = || COMMANDS.iter().map(|command| command.name);
        let close = did_you_mean(name, names()).or_else(|| names().find(|whole| whole.starts_with(name)));
        let advice = close.map_or("`:help` lists them".to_owned(), |close| format!("did you mean `:{close}`?"));
        return Err(Diagnostic::error(format!("there is no command `:{name}`")).help(advice));
    };
    if command.argument.is_empty() != argument.is_empty() && !command.argument.starts_with('[') {
        let complaint = if argument.is_empty() { "needs something after it" } else { "takes nothing after it" };
        return Err(Diagnostic::error(format!("`:{name}` {complaint}")).help(format!("write `{}`", command.usage())));
    }
    (command.run)(workspace, argument)
}

/// The part of an entry's first line that is tl, and so may ask for more lines.
pub fn code_in(line: &str) -> &str {
    let Some((name, argument)) = line.trim_start().strip_prefix(':').map(split) else { return line };
    if COMMANDS.iter().any(|command| command.name == name && command.argument == CODE) { argument } else { "" }
}

fn split(entry: &str) -> (&str, &str) {
    entry.split_once(char::is_whitespace).map_or((entry, ""), |(name, argument)| (name, argument.trim()))
}

impl Command {
    pub fn usage(&self) -> String {
        format!(":{} {}", self.name, self.argument).trim_end().to_owned()
    }
}

fn help(workspace: &mut Workspace, name: &str) -> Done {
    let text = match help::topic(name) {
        Some(text) => text,
        None => help::about(&workspace.preview(name)?.0, &workspace.style, &workspace.session.sources),
    };
    workspace.screen.say(&text);
    Ok(())
}

fn type_of(workspace: &mut Workspace, code: &str) -> Done {
    let (value, _) = workspace.preview(code)?;
    workspace.screen.say(&workspace.style.whole_type(&value, &workspace.session.sources));
    Ok(())
}

fn ir(workspace: &mut Workspace, code: &str) -> Done {
    let (_, function) = workspace.preview(code)?;
    let Session { machine, sources, settings, .. } = &workspace.session;
    let text = schedule_to_fit(function, settings, sources, machine)?.text(sources);
    workspace.screen.say(&text);
    Ok(())
}

/// Unplaced work is put on a GPU here, so that there is a kernel to show.
fn cuda(workspace: &mut Workspace, code: &str) -> Done {
    let (_, function) = workspace.preview(code)?;
    let mut settings = workspace.session.settings.clone();
    if settings.default_device == DeviceId::Cpu {
        settings.default_device = DeviceId::Cuda(0);
    }
    let plan = schedule(function, &settings, workspace.session.interrupt())?.lower(&workspace.session.sources)?.plan;
    let kernels = gpu_kernels(&plan);
    if kernels.is_empty() {
        note("this has no GPU kernels: it computes no tensor, or only on the CPU");
    }
    for position in kernels {
        let source = cuda::source(&plan.kernels[position], Target::MODERN, Variant::All).text;
        let (comment, own) = (source.split_once("\ntypedef"), source.split_once("\nstruct Kernel"));
        let shortened =
            comment.zip(own).map(|((comment, _), (_, own))| format!("{comment}{TEMPLATES}\nstruct Kernel{own}"));
        workspace.screen.say(&shortened.unwrap_or(source));
    }
    Ok(())
}

fn explain(workspace: &mut Workspace, code: &str) -> Done {
    let file = workspace.source(code)?;
    let (_, function) = workspace.session.preview(file)?;
    let Session { machine, sources, settings, .. } = &workspace.session;
    let function = schedule_to_fit(function, settings, sources, machine)?;
    let lowered = function.lower(sources)?;
    let explanation = Explanation::new(&function, &lowered, machine, file, sources)?;
    workspace.screen.say(explanation.text(workspace.style.is_coloured, Some(workspace.style.width)).trim_end());
    Ok(())
}

fn time(workspace: &mut Workspace, code: &str) -> Done {
    let finished = workspace.evaluate(code)?;
    let [running, compiling] = [finished.running, finished.compiling].map(|time| duration(time.as_secs_f64()));
    workspace.screen.say(&format!("ran in {running}, after {compiling} of compiling"));
    Ok(())
}

fn vars(workspace: &mut Workspace, _: &str) -> Done {
    match &workspace.session.variables()[..] {
        [] => note("there are no variables yet"),
        variables => workspace.screen.say(&workspace.style.table(variables, &workspace.session.sources)),
    }
    Ok(())
}

fn load(workspace: &mut Workspace, path: &str) -> Done {
    let unquoted = ['"', '\''].into_iter().find_map(|quote| path.strip_prefix(quote)?.strip_suffix(quote));
    let file = workspace.session.sources.read(Path::new(unquoted.unwrap_or(path)))?;
    workspace.session.enter(file, Ending::Unused).map(drop)
}

fn reset(workspace: &mut Workspace, _: &str) -> Done {
    workspace.reset();
    Ok(())
}

fn quit(workspace: &mut Workspace, _: &str) -> Done {
    workspace.screen.close();
    Ok(())
}
