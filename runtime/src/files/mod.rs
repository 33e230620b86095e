//! The files that programs read: where they are, what the compiler sees in them, and their data at run time.

mod hub;
mod safetensors;
mod tokenizer;

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub(crate) use self::safetensors::MappedFiles;
pub use self::safetensors::StoredTensor;
use crate::host::HostError;
/// A JSON value. Its objects keep their keys in the written order.
pub use serde_json::Value as Json;
pub use tokenizer::Tokenizer;

/// What the compiler sees in a file.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// Sorted by name. Their elements are read when the program runs.
    Tensors(Vec<StoredTensor>),
    Json(Json),
    Text(String),
}

/// Reads what `load(path)` needs at compile time, in the format that the end of `path` names.
pub fn inspect(path: &str) -> Result<Contents, HostError> {
    // The format comes first, so that nothing is downloaded only to be refused.
    let extension = Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match extension.as_str() {
        "safetensors" => Ok(Contents::Tensors(safetensors::table_of_contents(&Source::find(path)?)?)),
        "json" => Ok(Contents::Json(Source::find(path)?.read_json()?)),
        "txt" => Ok(Contents::Text(Source::find(path)?.read_text()?.replace("\r\n", "\n").replace('\r', "\n"))),
        "pt" | "pth" | "bin" | "ckpt" | "pkl" => Err(HostError::new(format!(
            "cannot load `{path}`: PyTorch's files are pickles, which only Python can read"
        ))
        .with_help(
            "convert it once in Python: \
                     `safetensors.torch.save_file(torch.load(path, weights_only=True), \"model.safetensors\")`",
        )),
        _ => Err(HostError::new(format!("cannot load `{path}`: its name does not end in a known format"))
            .with_help("`load` reads .safetensors, .json and .txt files")),
    }
}

/// Where `path` is on this machine. `hf://owner/model/file` is fetched first, unless it is in the Hugging Face cache.
pub fn resolve(path: &str) -> Result<PathBuf, HostError> {
    if path.starts_with(hub::SCHEME) { hub::Hub::from_environment()?.fetch(path) } else { Ok(path.into()) }
}

/// A file, both as the program names it and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    written: Arc<str>,
    local: Arc<Path>,
}

impl Source {
    fn find(path: &str) -> Result<Self, HostError> {
        Ok(Self { written: path.into(), local: resolve(path)?.into() })
    }

    /// The last part of the path, which is the same on every machine.
    pub fn file_name(&self) -> &str {
        self.written.rsplit(std::path::is_separator).next().unwrap_or_default()
    }

    fn open(&self) -> Result<File, HostError> {
        // Opening a named pipe would wait for a writer.
        if !self.local.metadata().map_err(|error| self.unreadable(&error))?.is_file() {
            return Err(self.error("it is not a regular file"));
        }
        File::open(&self.local).map_err(|error| self.unreadable(&error))
    }

    /// The file as UTF-8, without a byte-order mark.
    fn read_text(&self) -> Result<String, HostError> {
        let mut bytes = Vec::new();
        self.open()?.read_to_end(&mut bytes).map_err(|error| self.unreadable(&error))?;
        let mut text = String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            self.error(&format!("line {line} is not UTF-8 text")).with_help("save the file as UTF-8")
        })?;
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        Ok(text)
    }

    fn read_json(&self) -> Result<Json, HostError> {
        serde_json::from_str(&self.read_text()?).map_err(|error| self.error(&format!("it is not valid JSON: {error}")))
    }

    fn error(&self, reason: &str) -> HostError {
        HostError::new(format!("cannot read `{}`: {reason}", self.written))
    }

    fn unreadable(&self, error: &io::Error) -> HostError {
        if error.kind() != ErrorKind::NotFound {
            return self.error(&error.to_string());
        }
        let help = match std::env::current_dir() {
            _ if self.written.contains("://") => Some("the only addresses read are hf://owner/model/file".to_owned()),
            Ok(folder) if self.local.is_relative() => {
                Some(format!("paths are relative to the working folder, {}", folder.display()))
            }
            _ => None,
        };
        HostError { help, ..self.error("there is no such file") }
    }
}
