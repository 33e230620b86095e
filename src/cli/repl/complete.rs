//! What Tab offers: commands, paths, names, and the fields of whatever stands before a dot.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustyline::completion::{FilenameCompleter, Pair};
use unicode_ident::is_xid_continue;

use super::commands::COMMANDS;
use crate::library::{Builtin, Builtins, MODULES, TENSOR_FIELDS, Value};
use crate::syntax::partial::{self, Category, KEYWORDS};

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
        let words = self.words_after(before, before.len() < typed.len());
        (before.len(), words.into_iter().filter(|word| word.starts_with(&typed[before.len()..])).map(plain).collect())
    }

    fn words_after(&self, before: &str, has_started: bool) -> BTreeSet<&str> {
        if before.trim_start() == ":" {
            return COMMANDS.iter().map(|command| command.name).collect();
        }
        if before.trim_start() == "import " {
            return MODULES.iter().map(|module| module.name).collect();
        }
        let Some(owner) = before.strip_suffix('.') else {
            let variables = self.variables.iter().map(|(name, _)| &**name);
            return self.builtins.public_names().chain(KEYWORDS).map(|name| name as &str).chain(variables).collect();
        };
        let is_function = |name: &&str| matches!(self.builtins.get(name), Some(Builtin::Library(..)));
        let methods = || self.builtins.public_names().filter(is_function).chain(["cpu", "cuda"]);
        match self.value_ending(owner) {
            Some(Value::Record(fields)) => {
                let keys = fields.keys().map(|key| &**key).filter(|key| is_name(key));
                let methods = ["to", "cpu", "cuda", "device"].into_iter().filter(|_| has_started);
                keys.chain(methods).collect()
            }
            Some(Value::List(pair)) if pair.has_indices => BTreeSet::from(["values", "indices"]),
            _ => methods().chain(TENSOR_FIELDS).collect(),
        }
    }

    /// The value of the variable, or the part of one, that `text` ends in: `w.h[0]`. Nothing is computed.
    fn value_ending(&self, text: &str) -> Option<&Value> {
        let (owner, key) = match text.strip_suffix(']') {
            Some(open) => open.rsplit_once('[').map(|(owner, key)| (owner, key.trim().trim_matches(['"', '\''])))?,
            None => {
                let (before, name) = text.split_at(text.trim_end_matches(is_xid_continue).len());
                let Some(owner) = before.strip_suffix('.') else {
                    return self.variables.iter().find(|(known, _)| &**known == name).map(|(_, value)| value);
                };
                (owner, name)
            }
        };
        match self.value_ending(owner)? {
            Value::Record(fields) => fields.get(key),
            // For an index that is not a plain number, the first item stands for them all.
            Value::List(items) => match key.parse::<isize>().unwrap_or(0) {
                position @ 0.. => items.get(position as usize),
                from_end => items.get(items.len().checked_add_signed(from_end)?),
            },
            _ => None,
        }
    }
}

fn is_name(key: &str) -> bool {
    key.starts_with(|first: char| !first.is_ascii_digit()) && key.chars().all(is_xid_continue)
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
