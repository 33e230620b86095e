//! The files as the compiler sees them in an editor: unsaved buffers come first, and nothing is downloaded or written.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use tl_formats::Disk;
use tl_runtime::files::{ChatTemplate, Contents, Files, TableOptions, Tokenizer};
use tl_runtime::value::HostError;

use super::document::Snapshot;

/// Tokenizers by their paths. Reading one takes longer than compiling most programs.
pub type Tokenizers = Rc<RefCell<HashMap<String, Tokenizer>>>;

pub struct EditorFiles {
    disk: Disk,
    snapshot: Arc<Snapshot>,
    /// Where the program may be run from: its own folder, and the workspace's.
    folders: Vec<PathBuf>,
    tokenizers: Tokenizers,
}

impl EditorFiles {
    pub fn new(program: &Path, snapshot: Arc<Snapshot>, tokenizers: Tokenizers) -> Self {
        let folders = program.parent().into_iter().chain(snapshot.root.as_deref()).map(Path::to_owned).collect();
        Self { disk: Disk::offline(), snapshot, folders, tokenizers }
    }

    fn candidates(&self, path: &str) -> impl Iterator<Item = String> {
        self.folders.iter().map(move |folder| folder.join(path).display().to_string())
    }

    fn locate(&self, path: &str) -> String {
        self.candidates(path).find(|candidate| Path::new(candidate).exists()).unwrap_or_else(|| path.to_owned())
    }
}

impl Files for EditorFiles {
    fn open_source(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        match self.snapshot.open(path) {
            Some(document) => Ok(Box::new(document.text.as_bytes())),
            None => self.disk.open_source(path),
        }
    }

    fn canonical_path(&self, path: &Path) -> PathBuf {
        self.disk.canonical_path(path)
    }

    fn exists(&self, path: &str) -> Result<bool, HostError> {
        self.disk.exists(&self.locate(path))
    }

    fn inspect(&self, path: &str, options: &TableOptions) -> Result<Contents, HostError> {
        self.disk.inspect(&self.locate(path), options)
    }

    fn open_tokenizer(&self, path: &str) -> Result<Tokenizer, HostError> {
        let (path, mut known) = (self.locate(path), self.tokenizers.borrow_mut());
        if !known.contains_key(&path) {
            known.insert(path.clone(), self.disk.open_tokenizer(&path)?);
        }
        Ok(known[&path].clone())
    }

    fn open_chat_template(&self, path: &str) -> Result<ChatTemplate, HostError> {
        self.disk.open_chat_template(&self.locate(path))
    }
}
