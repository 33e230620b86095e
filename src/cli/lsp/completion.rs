//! Completion and signature help. Both read the tokens before the cursor, since the statement there is seldom whole.

use std::collections::HashMap;
use std::rc::Rc;

use serde_json::{Value as Json, json};
use unicode_ident::is_xid_continue;

use super::analyst::Analyst;
use super::project::{Cursor, Definition};
use super::protocol::Answer;
use crate::cli::show::function::{parameter, remark, signature};
use crate::cli::words::Vocabulary;
use crate::library::{Builtin, Value};
use crate::source::Span;
use crate::syntax::partial::{Category, KEYWORDS, OpenCall, categories, open_call};
use crate::syntax::symbols::{Meaning, SymbolId, SymbolKind};
use crate::syntax::tree::Parameter;

// The protocol's kinds of completion.
const FUNCTION: u8 = 3;
const FIELD: u8 = 5;
const VARIABLE: u8 = 6;
const KEYWORD: u8 = 14;

pub fn complete(analyst: &Analyst, cursor @ Cursor { project, file, .. }: &Cursor) -> Json {
    let line = cursor.before().rsplit('\n').next().unwrap_or_default();
    let is_text = |category| matches!(category, Category::Comment | Category::String | Category::UnclosedString);
    let before = line.trim_end_matches(is_xid_continue);
    // Of a whole line, so that the inside of an f-string's braces counts as code.
    let whole = cursor.document.text[cursor.before().len() - line.len()..].lines().next().unwrap_or_default();
    if categories(whole)
        .iter()
        .any(|(bytes, category)| is_text(*category) && bytes.start < line.len() && line.len() <= bytes.end)
    {
        return json!([]);
    }
    if before.ends_with('@') {
        return ["cpu", "cuda", "pinned", "on"].map(|word| json!({"label": word, "kind": KEYWORD})).into();
    }
    let visible = file.symbols.visible_at(cursor.offset);
    let mut values = latest_values(analyst, cursor);
    let variables =
        Vec::from_iter(visible.iter().map(|(name, id)| (name.clone(), values.remove(id).unwrap_or(Value::None))));
    let words = Vocabulary { variables: &variables, builtins: &project.builtins }
        .words_after(before, before.len() < line.len());
    let is_member = before.ends_with('.');
    let kind = |word: &str| match visible.get(word).filter(|_| !is_member) {
        Some(&id) if matches!(file.symbols.symbols[id].kind, SymbolKind::Function(_)) => FUNCTION,
        None if matches!(project.builtins.public(word), Some(Builtin::Library(..))) => FUNCTION,
        None if is_member => FIELD,
        None if KEYWORDS.contains(&word) => KEYWORD,
        _ => VARIABLE,
    };
    let mut items = Vec::from_iter(words.into_iter().map(|word| json!({"label": word, "kind": kind(word)})));
    if let Some((callee, ..)) =
        callee(cursor, &visible).filter(|_| before.trim_end().ends_with(['(', ',']) || before.trim().is_empty())
    {
        let names = callee.function().into_iter().flat_map(|function| &function.parameters).map(|it| &it.name.text);
        items.extend(names.map(|name| json!({"label": format!("{name}="), "kind": FIELD})));
    }
    items.into()
}

/// For each symbol, its value at its last mention before the cursor, or else at its first one.
fn latest_values(analyst: &Analyst, cursor: &Cursor) -> HashMap<SymbolId, Value> {
    let mut values = HashMap::new();
    for (analysis, file) in analyst.analyses_of(cursor.document) {
        let occurrences = &cursor.file.symbols.occurrences;
        let (earlier, later) = occurrences.split_at(occurrences.partition_point(|it| it.span.start < cursor.offset));
        for occurrence in earlier.iter().rev().chain(later) {
            if let (Meaning::Symbol(id), [value, ..]) =
                (occurrence.meaning, analysis.unplaced_values(Span { file, ..occurrence.span }))
            {
                values.entry(id).or_insert_with(|| value.clone());
            }
        }
    }
    values
}

/// The function whose arguments are being written, that call, and whether its first argument stands before a dot.
fn callee<'a>(cursor: &'a Cursor, visible: &HashMap<Rc<str>, SymbolId>) -> Option<(Definition, OpenCall<'a>, bool)> {
    let call = open_call(cursor.before())?;
    let owner = call.owner.map(|owner| visible.get(owner).copied());
    let meaning = match owner {
        Some(owner) => Meaning::Member { owner, is_called: true },
        None => visible.get(call.name).map_or(Meaning::Global, |&id| Meaning::Symbol(id)),
    };
    let is_method = owner.is_some_and(|owner| owner.and_then(|id| cursor.project.imported(&cursor.file, id)).is_none());
    Some((cursor.project.resolve(&cursor.file, call.name, meaning)?, call, is_method))
}

pub fn signature_help(cursor: &Cursor) -> Answer {
    let help = callee(cursor, &cursor.file.symbols.visible_at(cursor.offset)).and_then(|(callee, call, is_method)| {
        let (function, sources) = (callee.function()?, &callee.file.sources);
        let last = function.parameters.iter().position(Parameter::is_variadic).unwrap_or(usize::MAX);
        let active = match call.keyword {
            Some(keyword) => function.parameters.iter().position(|parameter| &*parameter.name.text == keyword),
            None => Some(last.min(call.position + usize::from(is_method))),
        };
        let parameters = Vec::from_iter(function.parameters.iter().map(|it| json!({"label": parameter(it, sources)})));
        let (label, documentation) = (signature(Some(call.name), function, sources), remark(function, sources).join("\n"));
        let signature = json!({"label": label, "documentation": documentation, "parameters": parameters});
        Some(json!({"signatures": [signature], "activeSignature": 0, "activeParameter": active.unwrap_or(parameters.len())}))
    });
    Ok(help.into())
}
