//! What `:help` says.

use std::fmt::Write;

use tl_runtime::device::DeviceId;

use super::commands::COMMANDS;
use crate::cli::show::Style;
use crate::cli::show::function::{remark, signature};
use crate::library::{Closure, Value};
use crate::source::Sources;
use crate::syntax::partial::continues_statement;

const KEYS: &str = "\
An entry is any tl code, and the value that it ends in is shown.
Ctrl-C stops an entry. One that fails or is stopped changes no variable.
Tab completes names, fields and paths. Up and Ctrl-R recall entries.
Try `:help softmax`, `:help for` and `:help @cuda`.";

const SYNTAX: &[(&[&str], &str)] = &[
    (
        &["let"],
        "let x = zeros(3)    let q, k, v = qkv    let y: f32[n, 64] = x
Declares a variable, or assigns to it if it exists.
Nothing aliases: after `let b = a`, `b[0] = 1` changes `b` alone.",
    ),
    (
        &["fn", "return"],
        "fn f(x, eps=1e-5) { ... }    fn f(x: f32[n, d]) => x * 2    fn(x) => x + 1
A function gives its last expression. It reads outer variables
as they are when it is called, and cannot change them.",
    ),
    (
        &["if", "else", "and", "or", "not"],
        "if a and not b { x } else if c { y } else { z }
It is an expression, and its conditions are bools.
Write `else` on the line of the `}`, or the entry ends there.",
    ),
    (
        &["for", "in", "while", "break", "continue"],
        "for x, y in batches([xs, ys], 64) { ... }    while loss > 0.1 { ... }
`for` goes over a list, a tensor's rows, `range`, `batches`, `enumerate`,
`zip` or `progress`. `[f(x) for x in xs if keep(x)]` makes a list.",
    ),
    (
        &["import", "as"],
        "import optim    import \"lib/net.tl\" as net
Brings in a standard module or a file, as a record.
Import a file again after you have changed it.",
    ),
    (
        &["@cpu", "@cuda", "@on", "@pinned", "cpu", "cuda"],
        "@cuda let y = x @ w    @cuda(1) for ...    @cpu fn ...    @on(device) { ... }
An annotation says where operations run, and tl copies the operands there.
Without one, they run where their operands are.
`w = w.to(cuda)` moves a tensor, or a whole record, for all later entries.",
    ),
];

pub fn greeting(default_device: DeviceId) -> String {
    format!("tl {} on {default_device}. `:help` lists the commands, and Ctrl-D leaves.", env!("CARGO_PKG_VERSION"))
}

/// What to add to the error of an entry that would have worked in Python's REPL, or in a file.
pub fn habit(entry: &str) -> Option<&'static str> {
    match entry.split('(').next().unwrap_or_default().trim() {
        "quit" => Some("`:quit`, `exit()` or Ctrl-D leaves"),
        "help" => Some("`:help` lists the commands, and `:help softmax` describes a function"),
        _ if continues_statement(entry) == Some(true) => {
            Some("the entry above has ended; write `else` on the line of the `}`, and a chain of calls in brackets")
        }
        _ => None,
    }
}

/// The help for no name, a command or a piece of syntax.
pub fn topic(name: &str) -> Option<String> {
    let mut text = String::new();
    for command in COMMANDS.iter().filter(|command| name.is_empty() || name.strip_prefix(':') == Some(command.name)) {
        let _ = writeln!(text, "{:<16}{}", command.usage(), command.summary);
    }
    match name {
        "" => Some(format!("{text}\n{KEYS}")),
        _ if !text.is_empty() => Some(text),
        _ => SYNTAX.iter().find(|(names, _)| names.contains(&name)).map(|(_, text)| (*text).to_owned()),
    }
}

/// A function's signature with the comment above it, the same for each function of a module, or else the type.
pub fn about(value: &Value, style: &Style, sources: &Sources) -> String {
    let functions = value.parts().unwrap_or_else(|| vec![value]).into_iter().map(Closure::of);
    match functions.collect::<Option<Vec<_>>>().filter(|functions| !functions.is_empty()) {
        Some(functions) => functions.into_iter().map(|function| about_function(function, sources)).collect(),
        None => style.whole_type(value, sources),
    }
}

fn about_function(closure: &Closure, sources: &Sources) -> String {
    let head = signature(closure.name.as_deref(), &closure.function, sources) + "\n";
    remark(&closure.function, sources).iter().fold(head, |text, line| format!("{text}    {line}\n"))
}
