//! `tl lsp`: a language server. It runs no program, writes no file and downloads nothing.
//!
//! This thread reads the messages, keeps the open documents, and answers what needs only syntax. The [`analyst`]'s thread
//! compiles the documents, and answers what needs types. Each edit makes a new [`Snapshot`], and interrupts the work on the
//! one before.

mod analysis;
mod analyst;
mod completion;
mod diagnostics;
mod document;
mod files;
mod hints;
mod navigation;
mod project;
mod protocol;
mod structure;

use std::io::{self, ErrorKind};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use clap::Args;
use lsp_server::{ErrorCode, Message, Notification, Request};
use serde_json::{Value as Json, json};
use tl_runtime::Interrupt;

use self::analyst::{Job, Question};
use self::document::{Document, Snapshot};
use self::project::Project;
use self::protocol::{Answer, Refusal, notify, path_of, respond};
use super::flags::Flags;

/// Serve an editor over standard input and output, with the Language Server Protocol
#[derive(Args)]
#[command(after_help = "\
Examples:
  tl lsp                 what an editor starts
  tl lsp --device cuda   put work without an annotation on the GPU")]
pub struct Lsp {
    #[command(flatten)]
    flags: Flags,
    /// Some clients always pass this
    #[arg(long, hide = true)]
    stdio: bool,
}

struct Server {
    snapshot: Arc<Snapshot>,
    analyst: Sender<Job>,
    is_shut_down: bool,
}

impl Lsp {
    /// The analyst is not waited for, since it may be in the middle of a long step.
    pub fn execute(&self) -> ExitCode {
        let ((analyst, jobs), flags) = (mpsc::channel(), self.flags.clone());
        std::thread::spawn(move || analyst::serve(&jobs, flags));
        let mut server = Server { snapshot: Arc::default(), analyst, is_shut_down: false };
        loop {
            match Message::read(&mut io::stdin().lock()) {
                Ok(Some(Message::Request(request))) => server.request(request),
                Ok(Some(Message::Notification(Notification { method, .. }))) if method == "exit" => {
                    return if server.is_shut_down { ExitCode::SUCCESS } else { ExitCode::FAILURE };
                }
                Ok(Some(Message::Notification(Notification { method, params }))) => {
                    server.notification(&method, &params)
                }
                Ok(Some(Message::Response(_))) => {}
                // Each edit sends the whole text, so the next one makes up for this.
                Err(error) if error.kind() == ErrorKind::InvalidData => {
                    notify(
                        "window/showMessage",
                        json!({"type": 2, "message": "tl: a message was not valid JSON in UTF-8, and was ignored"}),
                    );
                }
                Ok(None) | Err(_) => return ExitCode::SUCCESS,
            }
        }
    }
}

impl Server {
    fn request(&mut self, Request { id, method, params }: Request) {
        let question: Question = match method.as_str() {
            _ if self.is_shut_down => {
                return respond(id, || Err(Refusal(ErrorCode::InvalidRequest, "the server is shut down".into())));
            }
            "textDocument/hover" => hints::hover,
            "textDocument/inlayHint" => hints::inlay_hints,
            "textDocument/completion" => completion::complete,
            _ => return respond(id, || self.answer(&method, &params)),
        };
        self.send(Job::Ask(self.snapshot.clone(), id, question, params));
    }

    fn answer(&mut self, method: &str, params: &Json) -> Answer {
        let answer = match method {
            "initialize" => return Ok(self.initialize(params)),
            "shutdown" => {
                self.snapshot.interrupt.raise();
                self.is_shut_down = true;
                return Ok(Json::Null);
            }
            "textDocument/definition" => navigation::definition,
            "textDocument/references" => navigation::references,
            "textDocument/prepareRename" => navigation::prepare_rename,
            "textDocument/rename" => navigation::rename,
            "textDocument/signatureHelp" => completion::signature_help,
            "textDocument/documentSymbol" => structure::symbols,
            "textDocument/semanticTokens/full" => structure::semantic_tokens,
            "textDocument/formatting" => structure::formatting,
            _ => return Err(Refusal(ErrorCode::MethodNotFound, format!("tl does not offer `{method}`"))),
        };
        Project::new(&self.snapshot).cursor(params).map_or(Ok(Json::Null), |cursor| answer(&cursor))
    }

    fn initialize(&mut self, params: &Json) -> Json {
        let folders = params["workspaceFolders"].as_array().into_iter().flatten().map(|folder| &folder["uri"]);
        let root = folders.chain([&params["rootUri"]]).find_map(Json::as_str).map(path_of);
        self.snapshot = Arc::new(Snapshot { root, ..Snapshot::default() });
        let capabilities = json!({
            "textDocumentSync": {"openClose": true, "change": 1, "save": true},
            "hoverProvider": true,
            "inlayHintProvider": true,
            "completionProvider": {"triggerCharacters": ["."]},
            "signatureHelpProvider": {"triggerCharacters": ["(", ","]},
            "definitionProvider": true,
            "referencesProvider": true,
            "renameProvider": {"prepareProvider": true},
            "documentSymbolProvider": true,
            "semanticTokensProvider": {"legend": structure::legend(), "full": true},
            "documentFormattingProvider": true,
        });
        json!({"capabilities": capabilities, "serverInfo": {"name": "tl", "version": env!("CARGO_PKG_VERSION")}})
    }

    fn notification(&mut self, method: &str, params: &Json) {
        let (about, mut documents) = (&params["textDocument"], self.snapshot.documents.clone());
        let (uri, changes) = (about["uri"].as_str().unwrap_or_default(), params["contentChanges"].as_array());
        let text = changes.and_then(|changes| changes.last()).unwrap_or(about)["text"].as_str();
        documents.retain(|document| document.uri != uri);
        let has_disk_changed = match (method, text) {
            ("textDocument/didOpen" | "textDocument/didChange", Some(text)) => {
                documents.insert(0, Arc::new(Document::new(uri, text, about["version"].as_i64())));
                false
            }
            ("textDocument/didClose", _) => false,
            ("textDocument/didSave" | "workspace/didChangeWatchedFiles", _) => {
                documents.clone_from(&self.snapshot.documents);
                true
            }
            _ => return,
        };
        let Snapshot { root, disk_version, interrupt, .. } = &*self.snapshot;
        interrupt.raise();
        let (root, disk_version) = (root.clone(), disk_version + u64::from(has_disk_changed));
        self.snapshot = Arc::new(Snapshot { documents, root, disk_version, interrupt: Interrupt::default() });
        self.send(Job::Update(self.snapshot.clone()));
    }

    fn send(&self, job: Job) {
        self.analyst.send(job).expect("the analyst catches its panics, and lasts as long as the process");
    }
}
