//! The parsed files that one request looks at, and what a name in one of them refers to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use serde_json::Value as Json;

use super::document::{Document, Snapshot, identity};
use crate::library::{Builtin, Builtins, LibraryFile, MODULES};
use crate::source::{FileId, Sources, Span};
use crate::syntax::symbols::{Meaning, Occurrence, Symbol, SymbolId, SymbolKind, Symbols};
use crate::syntax::tree::Function;
use crate::syntax::{MAX_FILE_BYTES, parse_recovering};

pub struct Project<'a> {
    pub snapshot: &'a Snapshot,
    pub builtins: Builtins,
    /// By their identities, or by their names if they are the library's.
    files: RefCell<HashMap<PathBuf, Rc<File>>>,
}

pub struct File {
    /// A file of the library has none.
    pub document: Option<Arc<Document>>,
    pub sources: Sources,
    pub id: FileId,
    pub symbols: Symbols,
    pub has_errors: bool,
}

#[derive(Clone)]
pub struct Definition {
    pub file: Rc<File>,
    pub id: SymbolId,
}

/// A request about an open document.
pub struct Cursor<'a> {
    pub project: &'a Project<'a>,
    pub document: &'a Document,
    pub file: Rc<File>,
    /// That of the request's position, if it has one.
    pub offset: u32,
    pub params: &'a Json,
}

impl File {
    pub fn parse(document: Option<Arc<Document>>, text: &str, builtins: &Builtins) -> Self {
        let mut sources = Sources::default();
        let id = if document.is_some() { sources.add("", text) } else { sources.add_library("", text) };
        let (tree, errors) = parse_recovering(&sources, id);
        let symbols = Symbols::of(&tree, &|name| builtins.public(name).is_some());
        Self { document, symbols, sources, id, has_errors: !errors.is_empty() }
    }

    pub fn text(&self, span: Span) -> &str {
        self.sources.text(span)
    }

    fn top_level(self: Rc<Self>, name: &str) -> Option<Definition> {
        self.symbols.top_level(name).map(|id| Definition { file: self, id })
    }
}

impl Definition {
    pub fn symbol(&self) -> &Symbol {
        &self.file.symbols.symbols[self.id]
    }

    pub fn function(&self) -> Option<&Function> {
        if let SymbolKind::Function(function) = &self.symbol().kind { Some(function) } else { None }
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.file, &other.file) && self.id == other.id
    }
}

impl<'a> Project<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, builtins: Builtins::new(), files: RefCell::default() }
    }

    pub fn cursor(&'a self, params: &'a Json) -> Option<Cursor<'a>> {
        let document =
            self.snapshot.documents.iter().find(|document| params["textDocument"]["uri"] == *document.uri)?;
        let (file, offset) = (self.file(&document.path)?, document.offset(&params["position"]));
        Some(Cursor { project: self, document, file, offset, params })
    }

    fn cached(&self, key: PathBuf, parse: impl FnOnce() -> Option<File>) -> Option<Rc<File>> {
        let known = self.files.borrow().get(&key).cloned();
        known.or_else(|| parse().map(|file| self.files.borrow_mut().entry(key).or_insert(Rc::new(file)).clone()))
    }

    pub fn file(&self, path: &Path) -> Option<Rc<File>> {
        let document = || self.snapshot.read(path).filter(|document| document.text.len() <= MAX_FILE_BYTES);
        self.cached(identity(path), || {
            document().map(|document| File::parse(Some(document.clone()), &document.text, &self.builtins))
        })
    }

    fn library(&self, file: &LibraryFile) -> Option<Rc<File>> {
        self.cached(file.name.into(), || Some(File::parse(None, file.text, &self.builtins)))
    }

    /// The file that a symbol stands for, if it is an import.
    pub fn imported(&self, file: &File, symbol: SymbolId) -> Option<Rc<File>> {
        match &file.symbols.symbols[symbol].kind {
            SymbolKind::File(path) => self.file(&file.document.as_ref()?.path.parent()?.join(&**path)),
            SymbolKind::Module(name) => self.library(MODULES.iter().find(|module| module.name == &**name)?),
            _ => None,
        }
    }

    pub fn definition(&self, file: &Rc<File>, occurrence: &Occurrence) -> Option<Definition> {
        self.resolve(file, file.text(occurrence.span), occurrence.meaning)
    }

    pub fn resolve(&self, file: &Rc<File>, name: &str, meaning: Meaning) -> Option<Definition> {
        let builtin = |builtin: Builtin| match builtin {
            Builtin::Library(name, file) => self.library(file)?.top_level(name),
            Builtin::Value(_) => None,
        };
        match meaning {
            Meaning::Symbol(id) => Some(Definition { file: file.clone(), id }),
            Meaning::Global => builtin(self.builtins.public(name)?),
            Meaning::Member { owner, is_called } => match owner.and_then(|owner| self.imported(file, owner)) {
                Some(module) => module.top_level(name),
                None if is_called => {
                    builtin(self.builtins.method(name, false).or_else(|| self.builtins.method(name, true))?)
                }
                None => None,
            },
            Meaning::Keyword { callee } => {
                let callee = self.definition(file, file.symbols.at(callee)?)?;
                let parameter = callee.function()?.parameters.iter().find(|parameter| &*parameter.name.text == name)?;
                self.definition(&callee.file, callee.file.symbols.at(parameter.name.span.start)?)
            }
        }
    }
}

impl Cursor<'_> {
    pub fn occurrence(&self) -> Option<&Occurrence> {
        self.file.symbols.at(self.offset)
    }

    pub fn definition(&self) -> Option<Definition> {
        self.project.definition(&self.file, self.occurrence()?)
    }

    /// The document's text before the position.
    pub fn before(&self) -> &str {
        &self.document.text[..self.offset as usize]
    }
}
