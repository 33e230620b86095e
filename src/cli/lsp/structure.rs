//! What follows from one document's syntax: its outline, its colours and its layout.

use serde_json::{Value as Json, json};

use super::project::Cursor;
use super::protocol::Answer;
use crate::library::Builtin;
use crate::source::Span;
use crate::syntax::format;
use crate::syntax::partial::{Category, categories};
use crate::syntax::symbols::{Meaning, Occurrence, Symbol, SymbolKind};

const TOKEN_TYPES: [&str; 11] = [
    "keyword",
    "decorator",
    "number",
    "string",
    "comment",
    "function",
    "method",
    "parameter",
    "variable",
    "property",
    "namespace",
];
/// An outline shows functions within functions down to this depth.
const MAX_OUTLINE_DEPTH: usize = 8;

pub fn legend() -> Json {
    json!({"tokenTypes": TOKEN_TYPES, "tokenModifiers": ["defaultLibrary"]})
}

/// The file's own variables, and all its functions.
pub fn symbols(cursor: &Cursor) -> Answer {
    let is_listed = |symbol: &&Symbol| symbol.is_top_level || matches!(symbol.kind, SymbolKind::Function(_));
    let mut listed = Vec::from_iter(cursor.file.symbols.symbols.iter().filter(is_listed));
    listed.sort_by_key(|symbol| symbol.name.span.start);
    Ok(outline(cursor, &listed, MAX_OUTLINE_DEPTH))
}

fn outline(cursor: &Cursor, mut symbols: &[&Symbol], depth: usize) -> Json {
    let mut entries = Vec::new();
    while let ([Symbol { name, kind, declaration, .. }, rest @ ..], 1..) = (symbols, depth) {
        let inside = rest.iter().take_while(|it| !it.is_top_level && it.declaration.end <= declaration.end).count();
        let kind = match kind {
            SymbolKind::Module(_) | SymbolKind::File(_) => 2,
            SymbolKind::Function(_) => 12,
            SymbolKind::Variable | SymbolKind::Parameter => 13,
        };
        entries.push(json!({
            "name": &*name.text,
            "kind": kind,
            "range": cursor.document.range(*declaration),
            "selectionRange": cursor.document.range(name.span),
            "children": outline(cursor, &rest[..inside], depth - 1),
        }));
        symbols = &rest[inside..];
    }
    entries.into()
}

pub fn semantic_tokens(cursor @ Cursor { document, file, .. }: &Cursor) -> Answer {
    let lexical = categories(&document.text).into_iter().map(|(bytes, category)| {
        let kind = match category {
            Category::Literal if !document.text[bytes.clone()].starts_with(char::is_alphabetic) => "number",
            Category::Keyword | Category::Literal => "keyword",
            Category::Annotation => "decorator",
            Category::String | Category::UnclosedString => "string",
            Category::Comment => "comment",
        };
        (Span::new(file.id, bytes), kind, false)
    });
    let names =
        file.symbols.occurrences.iter().map(|it| (it.span, kind_of(cursor, it), matches!(it.meaning, Meaning::Global)));
    let mut tokens = Vec::from_iter(lexical.chain(names));
    tokens.sort_by_key(|(span, ..)| span.start);
    let (mut data, mut previous) = (Vec::new(), [0, 0]);
    for (span, kind, is_builtin) in tokens {
        let [[line, start], [last_line, end]] = [span.start, span.end].map(|offset| document.coordinates(offset));
        if let (true, Some(kind)) = (line == last_line, TOKEN_TYPES.iter().position(|known| *known == kind)) {
            let step = if line == previous[0] { start - previous[1] } else { start };
            data.extend([line - previous[0], step, end - start, kind as u32, is_builtin.into()]);
            previous = [line, start];
        }
    }
    Ok(json!({"data": data}))
}

fn kind_of(Cursor { project, file, .. }: &Cursor, occurrence: &Occurrence) -> &'static str {
    match occurrence.meaning {
        Meaning::Symbol(id) => match file.symbols.symbols[id].kind {
            SymbolKind::Variable => "variable",
            SymbolKind::Parameter => "parameter",
            SymbolKind::Function(_) => "function",
            SymbolKind::Module(_) | SymbolKind::File(_) => "namespace",
        },
        Meaning::Global
            if matches!(project.builtins.public(file.text(occurrence.span)), Some(Builtin::Library(..))) =>
        {
            "function"
        }
        Meaning::Global => "variable",
        Meaning::Member { is_called: true, .. } => "method",
        Meaning::Member { .. } => "property",
        Meaning::Keyword { .. } => "parameter",
    }
}

/// A document with a syntax error is left alone, and its diagnostics say why.
pub fn formatting(Cursor { document, file, .. }: &Cursor) -> Answer {
    let whole = document.range(Span::new(file.id, 0..document.text.len()));
    let changed = format(&file.sources, file.id).ok().filter(|formatted| *formatted != document.text);
    Ok(changed.iter().map(|formatted| json!({"range": whole, "newText": formatted})).collect())
}
