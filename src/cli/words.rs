//! The names that may come next in a program, for completion in the REPL and in an editor.

use std::collections::BTreeSet;
use std::rc::Rc;

use unicode_ident::is_xid_continue;

use crate::library::{Builtin, Builtins, MODULES, STR_METHOD_PREFIX, TENSOR_FIELDS, Value};
use crate::syntax::partial::{KEYWORDS, is_name};

pub struct Vocabulary<'a> {
    pub variables: &'a [(Rc<str>, Value)],
    pub builtins: &'a Builtins,
}

impl<'a> Vocabulary<'a> {
    /// The words that may follow `before`, which ends where a word starts.
    pub fn words_after(&self, before: &str, has_started: bool) -> BTreeSet<&'a str> {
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
            Some(text) if text.type_name() == "str" => self.builtins.names_after(STR_METHOD_PREFIX).collect(),
            _ => methods().chain(TENSOR_FIELDS).collect(),
        }
    }

    /// The value of the variable, or the part of one, that `text` ends in: `w.h[0]`. Nothing is computed.
    fn value_ending(&self, text: &str) -> Option<&'a Value> {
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
