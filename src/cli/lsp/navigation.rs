//! Go to definition, references and rename. They follow imports in both directions.

use std::rc::Rc;

use serde_json::{Map, Value as Json, json};

use super::project::{Cursor, Definition, File};
use super::protocol::{Answer, Refusal};
use crate::cli::paths::programs_in;
use crate::source::Span;
use crate::syntax::partial::is_name;
use crate::syntax::symbols::{Meaning, Occurrence, Role, SymbolKind};
use crate::syntax::tree::WILDCARD;

/// On the name that an import declares, it goes to that file.
pub fn definition(cursor: &Cursor) -> Answer {
    let location = cursor.definition().and_then(|found| {
        let span = found.symbol().name.span;
        let is_here = Rc::ptr_eq(&found.file, &cursor.file) && cursor.occurrence()?.span == span;
        match cursor.project.imported(&found.file, found.id).filter(|_| is_here) {
            Some(file) => Some(file.document.as_ref()?.location(Span::new(file.id, 0..0))),
            None => Some(found.file.document.as_ref()?.location(span)),
        }
    });
    Ok(location.into())
}

pub fn references(cursor: &Cursor) -> Answer {
    let Some(target) = cursor.definition() else { return Ok(Json::Null) };
    let has_declaration = cursor.params["context"]["includeDeclaration"] != false;
    let mut locations = Vec::new();
    for (file, occurrences) in uses(cursor, &target) {
        let is_wanted =
            |span: &Span| has_declaration || !Rc::ptr_eq(&file, &target.file) || *span != target.symbol().name.span;
        let spans = occurrences.iter().map(|occurrence| occurrence.span).filter(is_wanted);
        locations.extend(spans.filter_map(|span| Some(file.document.as_ref()?.location(span))));
    }
    Ok(locations.into())
}

/// The occurrences in each file that has any. Those of a file's variables and of parameters may be anywhere in the
/// workspace.
fn uses(cursor: &Cursor, target: &Definition) -> Vec<(Rc<File>, Vec<Occurrence>)> {
    let (project, symbol) = (cursor.project, target.symbol());
    let mut files = vec![cursor.file.clone()];
    if target.file.document.is_some() && (symbol.is_top_level || matches!(symbol.kind, SymbolKind::Parameter)) {
        let folder = project
            .snapshot
            .root
            .as_deref()
            .or(cursor.document.path.parent())
            .filter(|folder| folder.parent().is_some());
        let open = project.snapshot.documents.iter().map(|document| document.path.clone());
        let paths = open.chain(folder.into_iter().flat_map(programs_in).flatten());
        for file in paths.filter_map(|path| project.file(&path)).chain([target.file.clone()]) {
            if files.iter().all(|known| !Rc::ptr_eq(known, &file)) {
                files.push(file);
            }
        }
    }
    let in_file = |file: Rc<File>| {
        let is_named_alike =
            |it: &&Occurrence| matches!(it.meaning, Meaning::Symbol(_)) || file.text(it.span) == &*symbol.name.text;
        let candidates = file.symbols.occurrences.iter().filter(is_named_alike);
        let found =
            Vec::from_iter(candidates.filter(|it| project.definition(&file, it).as_ref() == Some(target)).copied());
        (!found.is_empty()).then_some((file, found))
    };
    files.into_iter().filter_map(in_file).collect()
}

fn renamable(cursor: &Cursor) -> Result<Definition, Refusal> {
    let target = cursor.definition().filter(|target| target.file.document.is_some());
    target.ok_or_else(|| Refusal::because("only your own variables, functions and parameters can be renamed"))
}

pub fn prepare_rename(cursor: &Cursor) -> Answer {
    renamable(cursor).map(|_| cursor.occurrence().map(|occurrence| cursor.document.range(occurrence.span)).into())
}

pub fn rename(cursor: &Cursor) -> Answer {
    let (target, new) = (renamable(cursor)?, cursor.params["newName"].as_str().unwrap_or_default());
    if !is_name(new) || new == WILDCARD {
        return Err(Refusal::because(format!("`{new}` cannot be a name")));
    }
    let (symbol, mut changes) = (target.symbol(), Map::new());
    for (file, occurrences) in uses(cursor, &target) {
        let Some(document) = &file.document else { continue };
        let replacement = |Occurrence { span, role, .. }: &Occurrence| match &symbol.kind {
            _ if *role == Role::Shorthand => format!("{}: {new}", symbol.name.text),
            SymbolKind::Module(module) if document.text[..span.range().start].trim_end().ends_with("import") => {
                format!("{module} as {new}")
            }
            _ => new.to_owned(),
        };
        let edits = Vec::from_iter(occurrences.iter().map(|occurrence| (occurrence.span, replacement(occurrence))));
        check_meaning_is_kept(&file, &edits, new)?;
        let edits = edits.iter().map(|(span, text)| json!({"range": document.range(*span), "newText": text}));
        changes.insert(document.uri.clone(), edits.collect());
    }
    Ok(json!({"changes": changes}))
}

/// Makes the edits on a copy, and checks that each name still refers to what it did.
fn check_meaning_is_kept(file: &File, edits: &[(Span, String)], new: &str) -> Result<(), Refusal> {
    let (old, mut text, mut done) = (file.sources.contents(file.id), String::new(), 0);
    for (span, replacement) in edits {
        text.extend([&old[done..span.range().start], replacement]);
        done = span.range().end;
    }
    let edited = File::parse(file.document.clone(), &(text + &old[done..]));
    let meanings = |file: &File| {
        let symbol =
            |occurrence: &Occurrence| if let Meaning::Symbol(id) = occurrence.meaning { Some(id) } else { None };
        Vec::from_iter(file.symbols.occurrences.iter().map(symbol))
    };
    let name = file.document.as_ref().and_then(|document| document.path.file_name()).unwrap_or_default().display();
    if file.has_errors {
        Err(Refusal::because(format!("a syntax error in {name} may hide a use of this name: mend that first")))
    } else if edited.has_errors || meanings(&edited) != meanings(file) {
        Err(Refusal::because(format!("`{new}` already means something else where this name is used in {name}")))
    } else {
        Ok(())
    }
}
