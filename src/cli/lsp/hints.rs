//! Inlay hints and hover: types, devices, copies and waits.

use std::collections::BTreeMap;

use indexmap::IndexSet;
use serde_json::{Value as Json, json};

use super::analyst::Analyst;
use super::document::Document;
use super::project::{Cursor, Definition};
use crate::cli::show::Style;
use crate::cli::show::function::{remark, signature};
use crate::library::Value;
use crate::source::{Sources, Span};
use crate::syntax::symbols::Role;
use crate::syntax::tree::Function;

/// A name in a generic function may have more types than fit beside it.
const MAX_TYPES_IN_HINT: usize = 2;
/// The protocol's kind of hint for a type.
const TYPE: u8 = 1;

/// Each distinct text that `show` gives for the values at a span.
fn types(
    analyst: &Analyst,
    cursor: &Cursor,
    document: &Document,
    span: Span,
    show: impl Fn(&Style, &Value, &Sources) -> String,
) -> Vec<String> {
    let Some((analysis, span)) = analyst.find(document, span) else { return Vec::new() };
    let (style, values) =
        (Style::plain(analysis.settings.default_device), analysis.values(span, &cursor.project.snapshot.interrupt));
    IndexSet::<String>::from_iter(values.iter().map(|value| show(&style, value, &analysis.sources)))
        .into_iter()
        .collect()
}

pub fn inlay_hints(analyst: &Analyst, cursor @ Cursor { document, params, .. }: &Cursor) -> Json {
    let wanted = document.offset(&params["range"]["start"])..=document.offset(&params["range"]["end"]);
    let names =
        cursor.file.symbols.occurrences.iter().filter(|it| it.role == Role::Let && wanted.contains(&it.span.end));
    let of_names = names.filter_map(|name| {
        let mut types = types(analyst, cursor, document, name.span, Style::short_type);
        if types.len() > MAX_TYPES_IN_HINT {
            types.splice(MAX_TYPES_IN_HINT.., ["...".to_owned()]);
        }
        let label = format!(": {}", types.join(" | "));
        (!types.is_empty()).then(|| json!({"position": document.position(name.span.end), "label": label, "kind": TYPE}))
    });
    let of_lines = traffic(analyst, cursor).into_iter().filter_map(|(line, notes)| {
        let end = document.offset(&json!({"line": line - 1, "character": u32::MAX}));
        wanted
            .contains(&end)
            .then(|| json!({"position": document.position(end), "label": notes.join("; "), "paddingLeft": true}))
    });
    of_names.chain(of_lines).collect()
}

/// The copies and waits on each line, in the first open program that has any in this document.
fn traffic<'a>(analyst: &'a Analyst, Cursor { project, document, .. }: &Cursor) -> BTreeMap<usize, Vec<&'a str>> {
    let mut by_line = analyst.analyses_of(document).map(|(analysis, own)| {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        let notes =
            analysis.traffic(&analyst.flags, &project.snapshot.interrupt).iter().filter(|(file, ..)| *file == own);
        notes.for_each(|(_, line, note)| lines.entry(*line).or_default().push(note.as_str()));
        lines
    });
    by_line.find(|lines| !lines.is_empty()).unwrap_or_default()
}

pub fn hover(analyst: &Analyst, cursor @ Cursor { document, file, .. }: &Cursor) -> Json {
    let Some(span) = cursor.occurrence().map(|occurrence| occurrence.span) else { return Json::Null };
    let (name, definition) = (file.text(span), cursor.definition());
    let blocks = match definition.as_ref().and_then(|found| Some((found, found.function()?))) {
        Some((found, function)) => about_function(analyst, cursor, name, found, function),
        None => {
            let mut found = types(analyst, cursor, document, span, Style::whole_type);
            // A keyword has no value of its own, and nor has a name in a statement that was skipped.
            if let (true, Some(Definition { file, id })) = (found.is_empty(), &definition)
                && let Some(document) = &file.document
            {
                found = types(analyst, cursor, document, file.symbols.symbols[*id].name.span, Style::whole_type);
            }
            vec![code(&Vec::from_iter(found.iter().map(|ty| format!("{name}: {ty}"))).join("\n"))]
        }
    };
    match Vec::from_iter(blocks.into_iter().filter(|block| !block.is_empty())).join("\n\n") {
        text if text.is_empty() => Json::Null,
        text => json!({"contents": {"kind": "markdown", "value": text}, "range": document.range(span)}),
    }
}

/// Its signature, its remark, and the types of each kind of call.
fn about_function(
    analyst: &Analyst,
    cursor: &Cursor,
    name: &str,
    found: &Definition,
    function: &Function,
) -> Vec<String> {
    let sources = &found.file.sources;
    let call = |style: &Style, call: &Value, sources: &Sources| {
        let mut types =
            Vec::from_iter(call.parts().unwrap_or_default().into_iter().map(|it| style.short_type(it, sources)));
        let result = types.pop().unwrap_or_default();
        let arguments = Vec::from_iter(
            function.parameters.iter().zip(&types).map(|(parameter, ty)| format!("{}: {ty}", parameter.name.text)),
        );
        format!("{name}({}) -> {result}", arguments.join(", "))
    };
    let calls = found.file.document.iter().flat_map(|document| types(analyst, cursor, document, function.span, call));
    let remark = remark(function, sources).join("\n");
    // The library's remarks are Markdown, and a user's are plain text.
    let remark = if found.file.document.is_some() { fenced("text", &remark) } else { remark };
    vec![
        code(&format!("fn {}", signature(Some(name), function, sources))),
        remark,
        code(&Vec::from_iter(calls).join("\n")),
    ]
}

fn code(text: &str) -> String {
    fenced("tl", text)
}

/// The fence is longer than any run of backticks in the text, so nothing in it can end the block.
fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|character| character != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    if text.is_empty() { String::new() } else { format!("{fence}{language}\n{text}\n{fence}") }
}
