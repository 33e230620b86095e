//! Go to definition, references and rename. They follow imports in both directions.

use std::rc::Rc;

use serde_json::{Map, Value as Json, json};

use super::project::{Cursor, Definition, File, Project};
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

/// The files that may use a definition, each with its occurrences there. A file's own variables and its functions'
/// parameters may be used by any file of the workspace that imports it.
fn uses(Cursor { project, document, file, .. }: &Cursor, target: &Definition) -> Vec<(Rc<File>, Vec<Occurrence>)> {
    let symbol = target.symbol();
    let mut files = vec![if target.file.document.is_some() { target.file.clone() } else { file.clone() }];
    if target.file.document.is_some() && (symbol.is_top_level || matches!(symbol.kind, SymbolKind::Parameter)) {
        let folder = project.snapshot.root.as_deref().or(document.path.parent());
        let on_disk = folder.filter(|folder| folder.parent().is_some()).into_iter().flat_map(programs_in).flatten();
        let paths = project.snapshot.documents.iter().map(|document| document.path.clone()).chain(on_disk);
        for file in paths.filter_map(|path| project.file(&path)) {
            let mut imports = (0..file.symbols.symbols.len()).filter_map(|id| project.imported(&file, id));
            if imports.any(|it| Rc::ptr_eq(&it, &target.file)) && files.iter().all(|known| !Rc::ptr_eq(known, &file)) {
                files.push(file.clone());
            }
        }
    }
    let in_file = |file: Rc<File>| {
        let is_use = |it: &&Occurrence| {
            let is_alike = matches!(it.meaning, Meaning::Member { .. }) || file.text(it.span) == &*symbol.name.text;
            is_alike && project.definition(&file, it).as_ref() == Some(target)
        };
        let found = file.symbols.occurrences.iter().filter(is_use).copied().collect();
        (file, found)
    };
    files.into_iter().map(in_file).collect()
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
    let (old, mut changes) = (&*target.symbol().name.text, Map::new());
    for (file, occurrences) in uses(cursor, &target) {
        let Some(document) = file.document.as_ref().filter(|document| document.text.contains(old)) else { continue };
        let replacement = |role| match role {
            Role::Shorthand => format!("{old}: {new}"),
            Role::Import => format!("{old} as {new}"),
            Role::Plain | Role::Let => new.to_owned(),
        };
        let edits =
            Vec::from_iter(occurrences.iter().map(|occurrence| (occurrence.span, replacement(occurrence.role))));
        let name = document.path.file_name().unwrap_or_default().display();
        if file.has_errors {
            return Err(Refusal::because(format!(
                "a syntax error in {name} may hide a use of `{old}`: mend that first"
            )));
        } else if matches!(target.symbol().kind, SymbolKind::Parameter)
            && has_unknown_keyword(cursor.project, &file, old)
        {
            return Err(Refusal::because(format!("{name} passes `{old}=` to a function that may be this one")));
        } else if !keeps_meanings(cursor.project, &file, &edits) {
            return Err(Refusal::because(format!("`{new}` already means something else where {name} uses `{old}`")));
        }
        let edits =
            Vec::from_iter(edits.iter().map(|(span, text)| json!({"range": document.range(*span), "newText": text})));
        changes.extend((!edits.is_empty()).then(|| (document.uri.clone(), edits.into())));
    }
    Ok(json!({"changes": changes}))
}

/// Whether some call has this keyword, and the syntax does not tell which parameter it names.
fn has_unknown_keyword(project: &Project, file: &Rc<File>, name: &str) -> bool {
    let is_keyword = |it: &&Occurrence| matches!(it.meaning, Meaning::Keyword { .. }) && file.text(it.span) == name;
    file.symbols.occurrences.iter().filter(is_keyword).any(|keyword| project.definition(file, keyword).is_none())
}

/// Makes the edits on a copy, and says whether each name still refers to what it did.
fn keeps_meanings(project: &Project, file: &File, edits: &[(Span, String)]) -> bool {
    let (old, mut text, mut done) = (file.sources.contents(file.id), String::new(), 0);
    for (span, replacement) in edits {
        text.extend([&old[done..span.range().start], replacement]);
        done = span.range().end;
    }
    let edited = File::parse(file.document.clone(), &(text + &old[done..]), &project.builtins);
    let meanings = |file: &File| {
        let symbol =
            |occurrence: &Occurrence| if let Meaning::Symbol(id) = occurrence.meaning { Some(id) } else { None };
        Vec::from_iter(file.symbols.occurrences.iter().map(symbol))
    };
    !edited.has_errors && meanings(&edited) == meanings(file)
}
