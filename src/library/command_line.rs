//! `arg`: the constants that the command line gives as `name=value`.

use std::collections::BTreeSet;

use tl_runtime::host::without_separators;

use super::builtins::{Intrinsic, intrinsics};
use super::text::listed;
use super::{Cause, Context, Result, Value};
use crate::source::did_you_mean;

pub(super) const INTRINSICS: &[Intrinsic] = intrinsics![arg];

pub struct CommandLine {
    given: Vec<(String, String)>,
    asked: BTreeSet<String>,
}

impl CommandLine {
    pub fn new(given: Vec<(String, String)>) -> Self {
        Self { given, asked: BTreeSet::new() }
    }

    /// Returns an error message if an argument was given twice, or the program never asked for it and will not.
    pub fn unused(&self, may_be_asked: impl Fn(&str) -> bool) -> Option<String> {
        let mut seen = BTreeSet::new();
        if let Some((name, _)) = self.given.iter().find(|(name, _)| !seen.insert(name)) {
            return Some(format!("the argument `{name}` is given twice: leave one out"));
        }
        let (name, _) = self.given.iter().find(|(name, _)| !self.asked.contains(name) && !may_be_asked(name))?;
        let advice = match did_you_mean(name, &self.asked) {
            Some(close) => format!("did you mean `{close}`?"),
            None if self.asked.is_empty() => "it asks for none".to_owned(),
            None => format!("it asks for {}", listed(self.asked.iter())),
        };
        Some(format!("the program does not ask for the argument `{name}`: {advice}"))
    }
}

fn arg(cx: &mut Context, [name, default]: &[Value; 2]) -> Result<Value> {
    let name = cx.expect_constant_str(name, "the name of an `arg`")?;
    if name.is_empty() || name.starts_with('-') || name.contains('=') {
        let error = cx.error(format!("`{name}=value` cannot be given on the command line"));
        return Err(error.help("name it with a word, as in `arg(\"steps\", 100)`"));
    }
    if default.as_constant().is_none() {
        return Err(cx.mismatch("the default of an `arg`", "a constant number, bool or str", default));
    }
    cx.command_line.asked.insert(name.to_string());
    let Some((_, text)) = cx.command_line.given.iter().find(|(given, _)| **given == *name) else {
        return Ok(default.clone());
    };
    let digits = without_separators(text).unwrap_or_default();
    let (parsed, wanted) = match default {
        Value::Bool(_) => (text.parse().ok().map(Value::Bool), "`true` or `false`"),
        Value::Int(_) => (digits.parse().ok().map(Value::Int), "an int"),
        Value::Float(_) => (digits.parse().ok().map(Value::Float), "a number"),
        _ => (Some(Value::str(text)), "text"),
    };
    parsed.ok_or_else(|| {
        let message = format!("the argument `{name}` must be {wanted}, as its default is, but got `{text}`");
        cx.error(message.clone()).because(Cause::CommandLine(message))
    })
}
