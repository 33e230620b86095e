//! The files of the real disk and the hub.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use tl_runtime::files::{Contents, Files, Format, Load, TableOptions, Tokenizer};
use tl_runtime::value::{HostError, HostResults, HostTensor, HostValue};
use tl_runtime::{Environment, Interrupt};

use super::hub::{self, Hub};
use super::load::Loader;
use super::{Source, items, mapped, paths, save, tokenizer};

/// Relative paths start from the process's working folder, and `hf://` paths lead to the hub.
#[derive(Default)]
pub struct Disk {
    /// Saves and downloads poll this.
    interrupt: Interrupt,
    loader: RefCell<Loader>,
    reserved: Vec<PathBuf>,
    conflict: Cell<Option<(usize, Access)>>,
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

    /// These files, with the interrupt flag that they poll.
    pub fn environment(self: Rc<Self>) -> Environment {
        Environment { interrupt: self.interrupt.clone(), files: self }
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
        let local = if path.starts_with(hub::SCHEME) { self.hub()?.fetch(path)? } else { path.into() };
        self.check_unreserved(&local, Access::Load)?;
        Ok(Source::new(path, local))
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
        if path.starts_with(hub::SCHEME) { self.hub()?.has_cached(path) } else { Ok(Path::new(path).exists()) }
    }

    fn inspect(&self, path: &str, options: &TableOptions) -> Result<Contents, HostError> {
        items::inspect(self, path, options)
    }

    fn load(&self, path: &str, load: &Load, sizes: &[HostValue]) -> Result<HostResults, HostError> {
        self.loader.borrow_mut().load(self, load, path, sizes)
    }

    fn save(&self, path: &str, format: Format, tensors: Vec<(&str, HostTensor)>) -> Result<(), HostError> {
        self.loader.borrow_mut().forget();
        self.check_unreserved(Path::new(path), Access::Save)?;
        save::save(path, format, tensors, &self.interrupt)
    }

    fn open_tokenizer(&self, path: &str) -> Result<Tokenizer, HostError> {
        tokenizer::open(&self.find(path)?)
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
