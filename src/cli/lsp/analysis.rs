//! What compiling one open document has found: its diagnostics, the types of its names, and its plan.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Arc;

use tl_runtime::{Environment, Interrupt};

use super::document::{Document, Snapshot};
use super::files::{EditorFiles, Tokenizers};
use crate::cli::{Flags, last_panic};
use crate::elaborate::{Observed, Options, observe};
use crate::explain::Explanation;
use crate::ir::{Function, Placement};
use crate::library::{Bindings, Home, TensorValue, Value};
use crate::passes::{PLACE, Settings, run_until, schedule};
use crate::source::{Diagnostic, FileId, Sources, Span};

pub struct Analysis {
    pub main: FileId,
    pub sources: Sources,
    /// The main file, and those that it imports.
    pub documents: HashMap<FileId, Arc<Document>>,
    pub diagnostics: Vec<Diagnostic>,
    pub settings: Settings,
    snapshot: Arc<Snapshot>,
    bindings: Bindings,
    function: Option<Function>,
    /// The function once each tensor has a device, and its copies and waits. Diagnostics do not wait for these.
    placed: OnceCell<Function>,
    traffic: OnceCell<Vec<(FileId, usize, String)>>,
}

impl Analysis {
    pub fn new(document: &Arc<Document>, snapshot: &Arc<Snapshot>, flags: &Flags, tokenizers: &Tokenizers) -> Self {
        let files = Rc::new(EditorFiles::new(&document.path, snapshot.clone(), tokenizers.clone()));
        let environment = Environment { files, interrupt: snapshot.interrupt.clone() };
        let settings = flags.settings(&mut flags.machine_printing_to(Box::new(io::sink()), environment.clone()));
        let options =
            Options { default_device: settings.default_device, arguments: Vec::new(), environment, recovers: true };
        let (mut sources, name) = (Sources::default(), document.path.display().to_string());
        let failed = |problem| Observed { function: None, diagnostics: vec![problem], bindings: Bindings::default() };
        let (main, Observed { function, diagnostics, bindings }) =
            match sources.read_from(&name, document.text.as_bytes()) {
                Ok(main) => {
                    let observed = panic::catch_unwind(AssertUnwindSafe(|| observe(&mut sources, main, &options)));
                    (main, observed.unwrap_or_else(|_| failed(last_panic())))
                }
                Err(problem) => (sources.add(name, ""), failed(problem)),
            };
        let of = |file: FileId| {
            let path = sources.name(file).as_ref();
            let open = if file == main { Some(document) } else { snapshot.open(path) };
            (file, open.cloned().unwrap_or_else(|| Arc::new(Document::on_disk(path, sources.contents(file)))))
        };
        let (documents, (placed, traffic)) = (sources.user_files().map(of).collect(), Default::default());
        let snapshot = snapshot.clone();
        Self { main, sources, documents, diagnostics, settings, snapshot, bindings, function, placed, traffic }
    }

    pub fn document(&self) -> &Document {
        &self.documents[&self.main]
    }

    /// Whether it still holds for a later snapshot. One with errors may have missed a file that is open now.
    pub fn is_current(&self, snapshot: &Snapshot) -> bool {
        let is_unchanged = |document: &Arc<Document>| match snapshot.open(&document.path) {
            Some(open) => Arc::ptr_eq(open, document),
            None => self.snapshot.open(&document.path).is_none(),
        };
        snapshot.disk_version == self.snapshot.disk_version
            && self.documents.values().all(is_unchanged)
            && (self.function.is_some() || snapshot.documents.len() == self.snapshot.documents.len())
    }

    pub fn file_of(&self, document: &Document) -> Option<FileId> {
        let is_same = |other: &Document| other.identity == document.identity && other.text == document.text;
        self.documents.iter().find(|(_, other)| is_same(other)).map(|(file, _)| *file)
    }

    /// A value of each type that the name at `span` has, with each tensor on the device that the compiler gives it.
    pub fn values(&self, span: Span, interrupt: &Interrupt) -> Vec<Value> {
        let placed = cached(&self.placed, || {
            let mut function = self.function.clone()?;
            run_until(&mut function, &self.settings, interrupt, PLACE).ok().map(|()| function)
        });
        let home = |tensor: &TensorValue| {
            let values = &placed.filter(|function| tensor.id.index() < function.values.len())?.values;
            let Placement::On(device) = values[tensor.id].ty.as_tensor()?.placement else { return None };
            Some(Home { device, span })
        };
        let mut place = |leaf: &Value| match leaf {
            Value::Tensor(tensor) if tensor.home.is_none() => {
                Value::Tensor(Rc::new(TensorValue { shape: tensor.shape.clone(), home: home(tensor), ..**tensor }))
            }
            other => other.clone(),
        };
        self.unplaced_values(span).iter().map(|value| value.deep_map(&mut place)).collect()
    }

    pub fn unplaced_values(&self, span: Span) -> &[Value] {
        self.bindings.at(span)
    }

    /// Each copy, clone and wait with its file and line, as `tl explain` words it.
    pub fn traffic(&self, flags: &Flags, interrupt: &Interrupt) -> &[(FileId, usize, String)] {
        let explain = || {
            let function = schedule(self.function.clone()?, &self.settings, interrupt).ok()?;
            let environment = Environment { interrupt: interrupt.clone(), ..Environment::default() };
            let (lowered, machine) =
                (function.lower(&self.sources).ok()?, flags.machine_printing_to(Box::new(io::sink()), environment));
            Some(Explanation::new(&function, &lowered, &machine, self.main, &self.sources).ok()?.traffic().collect())
        };
        cached(&self.traffic, explain).map_or(&[], Vec::as_slice)
    }
}

/// Work that fails is not cached, since it may only have been interrupted.
fn cached<T>(cell: &OnceCell<T>, work: impl FnOnce() -> Option<T>) -> Option<&T> {
    cell.get().or_else(|| work().map(|result| cell.get_or_init(|| result)))
}
