//! The compiler's errors and warnings in the protocol's form.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use tl_formats::NOT_DOWNLOADED;

use super::analysis::Analysis;
use super::document::Snapshot;
use super::project::Project;
use crate::source::{Diagnostic, MAX_ERRORS, Span};
use crate::syntax::symbols::Meaning;

const ERROR: u8 = 1;
const WARNING: u8 = 2;
const HINT: u8 = 4;

/// The diagnostics for each URI. The analysed document always has an entry.
pub fn by_document(analysis: &Analysis, snapshot: &Snapshot) -> BTreeMap<String, Vec<Json>> {
    let mut all = BTreeMap::from([(analysis.document().uri.clone(), Vec::new())]);
    for diagnostic in analysis.diagnostics.iter().chain(&unknown_names(analysis, snapshot)) {
        let labels =
            Vec::from_iter(diagnostic.labels().filter(|(span, _)| analysis.documents.contains_key(&span.file)));
        let (span, label) = labels.first().copied().unwrap_or((Span::new(analysis.main, 0..0), ""));
        let related = labels
            .iter()
            .skip(1)
            .map(|(span, label)| json!({"location": analysis.documents[&span.file].location(*span), "message": label}));
        let (related, (severity, message)) = (Vec::from_iter(related), describe(diagnostic, label, analysis));
        let mut add = |span: Span, message: &str| {
            let document = &analysis.documents[&span.file];
            all.entry(document.uri.clone()).or_default().push(json!({
                "range": document.range(span), "severity": severity, "source": "tl", "message": message, "relatedInformation": related,
            }));
        };
        add(span, &message);
        // An error in another file also shows at the import or the call that leads there.
        if let Some((call, _)) =
            labels.iter().rfind(|(other, _)| other.file == analysis.main && span.file != analysis.main)
        {
            add(*call, &format!("{}: {message}", analysis.sources.place(span)));
        }
    }
    all
}

fn describe(diagnostic: &Diagnostic, label: &str, analysis: &Analysis) -> (u8, String) {
    let title = diagnostic.title();
    if title.contains(NOT_DOWNLOADED) {
        let name = analysis.document().path.file_name().unwrap_or_default().display();
        return (
            HINT,
            format!("{title}, so what uses it is not checked\nhelp: `tl check {name}` or `tl run {name}` fetches it"),
        );
    }
    let lines = [title, label].into_iter().chain(diagnostic.notes().iter().map(String::as_str));
    (
        if diagnostic.is_warning() { WARNING } else { ERROR },
        Vec::from_iter(lines.filter(|line| !line.is_empty())).join("\n"),
    )
}

/// The compiler sees only the code that is called. In the rest, a name that means nothing is a warning.
fn unknown_names(analysis: &Analysis, snapshot: &Snapshot) -> Vec<Diagnostic> {
    let project = Project::new(snapshot);
    let Some(file) = project.file(&analysis.document().path).filter(|file| !file.has_errors) else { return Vec::new() };
    let globals = file.symbols.occurrences.iter().filter(|occurrence| matches!(occurrence.meaning, Meaning::Global));
    let unknown =
        globals.filter(|global| project.builtins.public(file.text(global.span)).is_none()).filter_map(|global| {
            let span = Span { file: analysis.main, ..global.span };
            let is_new = analysis.diagnostics.iter().all(|reported| reported.span() != Some(span));
            is_new.then(|| Diagnostic::warning(format!("there is no `{}` here", file.text(global.span))).at(span, ""))
        });
    unknown.take(MAX_ERRORS).collect()
}
