//! The files of the real disk and the hub.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use tl_runtime::files::{Chart, ChatTemplate, Contents, Files, Format, Load, TableOptions, Tokenizer};
use tl_runtime::value::{HostError, HostResults, HostValue, Strings, Tree};
use tl_runtime::{Environment, Interrupt};

use super::hub::{self, Hub};
use super::load::Loader;
use super::snapshot::{Snapshot, View};
use super::{Source, chart, chat, glob, items, mapped, paths, save, tokenizer};

pub const NOT_DOWNLOADED: &str = "has not been downloaded yet";

/// Relative paths start from the process's working folder, and `hf://` paths lead to the hub.
#[derive(Default)]
pub struct Disk {
    /// Saves and downloads poll this.
    interrupt: Interrupt,
    loader: RefCell<Loader>,
    reserved: Vec<PathBuf>,
    is_offline: bool,
    conflict: Cell<Option<(usize, Access)>>,
    view: RefCell<View>,
    /// The files that have given constants, by their canonical paths, and whether each has been saved to since.
    constants: RefCell<HashMap<PathBuf, bool>>,
}

/// What a program does with a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Load,
    Save,
}

impl Disk {
    /// A disk on which programs can neither load nor save these files, because the command writes its output to them.
    pub fn reserving(reserved: Vec<PathBuf>) -> Self {
        Self { reserved, ..Self::default() }
    }

    /// A disk that downloads nothing. A file of the hub's that is not in the cache is an error, with [`NOT_DOWNLOADED`].
    pub fn offline() -> Self {
        Self { is_offline: true, ..Self::default() }
    }

    /// These files, with the interrupt flag that they poll.
    pub fn environment(self: Rc<Self>) -> Environment {
        Environment { interrupt: self.interrupt.clone(), files: self }
    }

    /// Until [`Self::go_live`], keeps all that is read in the snapshot that it gives.
    pub fn record(&self) -> Rc<Snapshot> {
        let snapshot = Rc::<Snapshot>::default();
        self.view.replace(View::Recording(snapshot.clone()));
        snapshot
    }

    /// Until [`Self::go_live`], reads from `snapshot` whatever that has.
    pub fn replay(&self, snapshot: Rc<Snapshot>) {
        self.view.replace(View::Replaying(snapshot));
    }

    pub fn go_live(&self) {
        self.view.take();
    }

    /// The position of a reserved path that a program has tried to use, and how it did.
    pub fn conflict(&self) -> Option<(usize, Access)> {
        self.conflict.get()
    }

    /// Fails if `path` leads to a reserved file, and records that as the [conflict](Self::conflict).
    pub fn check_unreserved(&self, path: &Path, access: Access) -> Result<(), HostError> {
        let Some(position) = self.reserved.iter().position(|it| paths::is_same_file(it, path)) else { return Ok(()) };
        self.conflict.set(Some((position, access)));
        Err(HostError::new(format!("`{}` is reserved for the command's output", path.display())))
    }

    /// The file to read for `path`. One on the hub is downloaded first, unless it is in the Hugging Face cache.
    pub(super) fn find(&self, path: &str) -> Result<Source, HostError> {
        self.view.borrow().file(path, || {
            let local = if path.starts_with(hub::SCHEME) { self.fetch(path)? } else { path.into() };
            self.check_unreserved(&local, Access::Load)?;
            Ok(Source::new(path, local))
        })
    }

    fn prepare_to_write(&self, path: &str) -> Result<(), HostError> {
        self.loader.borrow_mut().forget();
        let mut constants = self.constants.borrow_mut();
        if !constants.is_empty() {
            constants.entry(paths::canonical(path.as_ref())).and_modify(|is_saved| *is_saved = true);
        }
        self.check_unreserved(Path::new(path), Access::Save)
    }

    fn fetch(&self, path: &str) -> Result<PathBuf, HostError> {
        let hub = self.hub()?;
        if self.is_offline && !hub.has_cached(path)? {
            return Err(HostError::new(format!("`{path}` {NOT_DOWNLOADED}")));
        }
        hub.fetch(path)
    }

    fn hub(&self) -> Result<Hub, HostError> {
        Hub::from_environment(self.interrupt.clone())
    }
}

impl Files for Disk {
    fn open_source(&self, path: &Path) -> io::Result<Box<dyn Read + '_>> {
        // Opening a named pipe would wait for a writer.
        if path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir()) {
            return Err(io::Error::other("it is not a regular file"));
        }
        Ok(Box::new(File::open(path)?))
    }

    fn canonical_path(&self, path: &Path) -> PathBuf {
        paths::canonical(path)
    }

    /// A file on the hub exists if it is in the cache. The hub itself is not asked.
    fn exists(&self, path: &str) -> Result<bool, HostError> {
        let is_on_hub = path.starts_with(hub::SCHEME);
        self.view
            .borrow()
            .exists(path, || if is_on_hub { self.hub()?.has_cached(path) } else { Ok(Path::new(path).exists()) })
    }

    fn glob(&self, pattern: &str) -> Result<Strings, HostError> {
        self.view.borrow().glob(pattern, || glob::paths(pattern, &self.interrupt))
    }

    fn inspect(&self, path: &str, options: &TableOptions) -> Result<Contents, HostError> {
        let contents = items::inspect(self, path, options)?;
        if let Contents::Json(_) | Contents::Text(_) = contents {
            self.constants.borrow_mut().insert(paths::canonical(path.as_ref()), false);
        }
        Ok(contents)
    }

    fn load(&self, path: &str, load: &Load, sizes: &[HostValue]) -> Result<HostResults, HostError> {
        self.loader.borrow_mut().load(self, load, path, sizes)
    }

    fn parse_json(&self, text: &Arc<str>, load: &Load, sizes: &[HostValue]) -> Result<HostResults, HostError> {
        self.loader.borrow_mut().parse_json(text, load, sizes)
    }

    fn lines(&self, path: &str) -> Result<Strings, HostError> {
        self.find(path)?.read_lines()
    }

    fn save(&self, path: &str, format: Format, value: &Tree<HostValue>, appends: bool) -> Result<(), HostError> {
        self.prepare_to_write(path)?;
        if appends { save::append(path, format, value) } else { save::save(path, format, value, &self.interrupt) }
    }

    fn plot(&self, path: &str, chart: &Chart) -> Result<(), HostError> {
        Chart::check_path(path)?;
        self.prepare_to_write(path)?;
        save::write(path, &self.interrupt, |output| chart::write(output, chart))
    }

    fn open_tokenizer(&self, path: &str) -> Result<Tokenizer, HostError> {
        tokenizer::open(&self.find(path)?)
    }

    fn open_chat_template(&self, path: &str) -> Result<ChatTemplate, HostError> {
        chat::open(self, path)
    }

    fn check_unsaved(&self, path: &str) -> Result<(), HostError> {
        if self.constants.borrow().get(&paths::canonical(path.as_ref())) != Some(&true) {
            return Ok(());
        }
        let error =
            HostError::new(format!("`{path}` was read as constants before the run, and has been saved to since"));
        Err(error.with_help("write `load(path, like=...)`, which reads it when the program gets there"))
    }

    fn check_unchanged(&self) -> Result<(), HostError> {
        mapped::check_mapped_files()
    }

    fn end_run(&self) -> Result<(), HostError> {
        mapped::finish_reading()
    }

    fn close_unused(&self) {
        self.loader.borrow_mut().forget();
        // Only a compilation that no run followed can have left a failure, and nothing that it read is in use.
        let _ = mapped::finish_reading();
    }
}
