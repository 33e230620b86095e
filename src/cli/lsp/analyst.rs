//! The thread that compiles. It keeps an analysis of each open document, and publishes the diagnostics.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::mpsc::Receiver;

use lsp_server::{ErrorCode, RequestId};
use serde_json::{Value as Json, json};

use super::analysis::Analysis;
use super::diagnostics;
use super::document::{Document, Snapshot};
use super::files::Tokenizers;
use super::project::{Cursor, Project};
use super::protocol::{Refusal, notify, respond};
use crate::cli::Flags;
use crate::source::{FileId, Span};
use crate::stack::with_stack;

/// A request that needs types.
pub type Question = fn(&Analyst, &Cursor) -> Json;

pub enum Job {
    Update(Arc<Snapshot>),
    Ask(Arc<Snapshot>, RequestId, Question, Json),
}

pub struct Analyst {
    pub flags: Flags,
    /// By the URIs of their documents.
    analyses: BTreeMap<String, Analysis>,
    /// What each analysis has to say about each document, both by their URIs.
    diagnostics: BTreeMap<String, BTreeMap<String, Vec<Json>>>,
    tokenizers: Tokenizers,
    disk_version: u64,
}

pub fn serve(jobs: &Receiver<Job>, flags: Flags) {
    let (analyses, diagnostics, tokenizers) = Default::default();
    let mut analyst = Analyst { flags, analyses, diagnostics, tokenizers, disk_version: 0 };
    with_stack(|| {
        for job in jobs {
            match job {
                // After a bug, the next edit tries again.
                Job::Update(snapshot) => drop(panic::catch_unwind(AssertUnwindSafe(|| analyst.update(&snapshot)))),
                Job::Ask(snapshot, id, question, params) => respond(id, || {
                    let project = Project::new(&snapshot);
                    let cursor = (!snapshot.interrupt.is_raised()).then(|| project.cursor(&params)).flatten();
                    let answer = cursor.map_or(Json::Null, |cursor| question(&analyst, &cursor));
                    let outdated = Refusal(ErrorCode::ContentModified, "the text has changed".into());
                    if snapshot.interrupt.is_raised() { Err(outdated) } else { Ok(answer) }
                }),
            }
        }
    });
}

impl Analyst {
    fn update(&mut self, snapshot: &Arc<Snapshot>) {
        if std::mem::replace(&mut self.disk_version, snapshot.disk_version) != snapshot.disk_version {
            // What the hub's cache holds does not change.
            self.tokenizers.borrow_mut().retain(|path, _| path.contains("://"));
        }
        let is_closed = |uri: &String, _: &mut Analysis| snapshot.documents.iter().all(|document| document.uri != *uri);
        for (uri, _) in Vec::from_iter(self.analyses.extract_if(.., is_closed)) {
            self.publish(&uri, BTreeMap::new(), snapshot);
        }
        for document in snapshot.documents.iter().take_while(|_| !snapshot.interrupt.is_raised()) {
            if self.analyses.get(&document.uri).is_some_and(|analysis| analysis.is_current(snapshot)) {
                continue;
            }
            let analysis = Analysis::new(document, snapshot, &self.flags, &self.tokenizers);
            if !snapshot.interrupt.is_raised() {
                self.publish(&document.uri, diagnostics::by_document(&analysis, snapshot), snapshot);
                self.analyses.insert(document.uri.clone(), analysis);
            }
        }
    }

    /// Replaces the diagnostics of one analysis. A file gets those of every program that imports it, each once.
    fn publish(&mut self, program: &str, new: BTreeMap<String, Vec<Json>>, snapshot: &Snapshot) {
        let mut affected = self.diagnostics.remove(program).unwrap_or_default();
        affected.extend(new.clone());
        self.diagnostics.extend((!new.is_empty()).then(|| (program.to_owned(), new)));
        for uri in affected.keys() {
            let mut all = Vec::<&Json>::new();
            for found in self.diagnostics.values().filter_map(|by_document| by_document.get(uri)).flatten() {
                if all.iter().all(|known| (&known["range"], &known["message"]) != (&found["range"], &found["message"]))
                {
                    all.push(found);
                }
            }
            let mut params = json!({"uri": uri, "diagnostics": all});
            if let Some(version) = snapshot.documents.iter().find(|it| it.uri == *uri).and_then(|it| it.version) {
                params["version"] = version.into();
            }
            notify("textDocument/publishDiagnostics", params);
        }
    }

    /// The analyses that have compiled a document, with its file in each. Its own comes first.
    pub fn analyses_of(&self, document: &Document) -> impl Iterator<Item = (&Analysis, FileId)> {
        let others = self.analyses.values().filter(|analysis| analysis.document().uri != document.uri);
        let all = self.analyses.get(&document.uri).into_iter().chain(others);
        Vec::from_iter(all.filter_map(|analysis| Some((analysis, analysis.file_of(document)?)))).into_iter()
    }

    /// The first analysis that has types for a name in a document, and the name's span there.
    pub fn find(&self, document: &Document, span: Span) -> Option<(&Analysis, Span)> {
        let mut spans = self.analyses_of(document).map(|(analysis, file)| (analysis, Span { file, ..span }));
        spans.find(|(analysis, span)| !analysis.unplaced_values(*span).is_empty())
    }
}
