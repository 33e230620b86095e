//! What Tab offers: commands, paths, names, and the fields of whatever stands before a dot.

use std::rc::Rc;

use rustyline::completion::{FilenameCompleter, Pair};
use unicode_ident::is_xid_continue;

use super::commands::COMMANDS;
use crate::cli::words::Vocabulary;
use crate::library::{Builtins, Value};
use crate::syntax::partial::{self, Category};

const INDENT: &str = "    ";

pub struct Completer {
    pub variables: Vec<(Rc<str>, Value)>,
    builtins: Builtins,
}

impl Completer {
    pub fn new() -> Self {
        Self { variables: Vec::new(), builtins: Builtins::new() }
    }

    /// Where the word that ends `typed` starts, and what may replace it.
    pub fn complete(&self, typed: &str) -> (usize, Vec<Pair>) {
        let plain = |word: &str| Pair { display: word.to_owned(), replacement: word.to_owned() };
        if typed.rsplit('\n').next().is_none_or(|line| line.trim().is_empty()) {
            return (typed.len(), vec![plain(INDENT)]);
        }
        match (partial::categories(typed).pop().filter(|(bytes, _)| bytes.end == typed.len()), load_path(typed)) {
            (Some((bytes, Category::UnclosedString)), _) => {
                return paths(typed, typed[bytes].trim_start_matches('f').get(1..).unwrap_or_default());
            }
            (_, Some(path)) => return paths(typed, path),
            (Some((_, Category::Comment | Category::String)), _) => return (typed.len(), Vec::new()),
            _ => {}
        }
        let before = typed.trim_end_matches(is_xid_continue);
        let vocabulary = Vocabulary { variables: &self.variables, builtins: &self.builtins };
        let words = match before.trim_start() {
            ":" => COMMANDS.iter().map(|command| command.name).collect(),
            _ => vocabulary.words_after(before, before.len() < typed.len()),
        };
        (before.len(), words.into_iter().filter(|word| word.starts_with(&typed[before.len()..])).map(plain).collect())
    }
}

fn load_path(typed: &str) -> Option<&str> {
    typed.trim_start().strip_prefix(":load ").map(str::trim_start)
}

/// For the `path` that ends `typed`.
fn paths(typed: &str, path: &str) -> (usize, Vec<Pair>) {
    // After a single quote, spaces are taken as they are.
    let quoted = format!("'{path}");
    let found = FilenameCompleter::new().complete_path(&quoted, quoted.len()).map(|(_, found)| found);
    (typed.len() - path.len(), found.unwrap_or_default())
}
