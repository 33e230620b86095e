//! The files that programs read and write: what the compiler sees in them, and their data at run time.
//!
//! Each format has a module, whose reader gives the file's `Items`. The compiler takes their types from [`inspect`];
//! the run opens the file again, and checks each item against what the compiler asked for in a [`Load`].

#[cfg(unix)]
mod bus_error;
mod format;
mod hub;
mod image;
mod json;
mod load;
mod mapped;
mod npy;
mod npz;
mod permissions;
mod replace;
mod reserved;
mod safetensors;
mod save;
mod source;
mod stamp;
mod table;
mod text;
mod tokenizer;
mod widen;

use std::collections::BTreeMap;
use std::sync::Arc;

use tl_kernels::DType;

pub use format::Format;
pub use json::Json;
pub(crate) use load::Loader;
pub use load::{Expected, Extent, Load};
pub(crate) use mapped::{check_mapped_files, finish_reading};
pub use reserved::{Access, Reservation, check_unreserved, is_same_file};
pub(crate) use save::save;
pub use save::{Saved, check_save};
pub use source::{Source, resolve};
pub use table::{Column, DecimalMark, TableOptions};
pub use text::{Encoding, decode_text};
pub use tokenizer::Tokenizer;

use crate::value::{HostError, HostValue, SharedBytes};

/// What the compiler sees in a file. The elements of tensors are read when the program runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    Tensor(StoredType),
    /// By their whole keys, such as `h.0.attn.bias`.
    Tensors(BTreeMap<Arc<str>, StoredType>),
    Json(Json),
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct StoredType {
    pub dtype: DType,
    pub shape: Vec<usize>,
}

/// What a file holds, by name. In a format without names, the one item has the empty name.
type Items = BTreeMap<Arc<str>, Item>;

enum Item {
    /// Its type, and a function that gives its elements. That may be costly, so it is called only for tensors in use.
    Tensor(StoredType, Box<dyn Fn() -> Result<SharedBytes, HostError>>),
    /// A number or a string.
    Plain(HostValue),
    /// An entry that tl cannot represent, with the error for a program that uses it.
    Unsupported { shape: Vec<usize>, error: HostError },
}

/// Reads what `load(path)` needs at compile time.
pub fn inspect(path: &str, options: &TableOptions) -> Result<Contents, HostError> {
    // The format comes first, so that nothing is downloaded only to be refused.
    let format = Format::to_load(path, options)?;
    let source = Source::find(path)?;
    match format {
        Format::Json => return Ok(Contents::Json(json::parse(&source)?)),
        Format::Text => return Ok(Contents::Text(text(&source)?)),
        _ => {}
    }
    let types = read(&source, format, options)?.into_iter().filter_map(|(name, item)| match item {
        Item::Tensor(stored, _) => Some((name, stored)),
        // It gets a type so that the program compiles. If anything uses it, its `Load` runs and gives the error.
        Item::Unsupported { shape, .. } => Some((name, StoredType { dtype: DType::F32, shape })),
        Item::Plain(_) => None,
    });
    let mut types: BTreeMap<_, _> = types.collect();
    let only = if format.has_names() { None } else { types.remove("") };
    Ok(only.map_or(Contents::Tensors(types), Contents::Tensor))
}

/// Whether there is a file or folder at `path`. The hub is not asked: only its cache is on the disk.
pub fn exists(path: &str) -> Result<bool, HostError> {
    if path.starts_with(hub::SCHEME) {
        return hub::Hub::from_environment()?.has_cached(path);
    }
    Ok(std::path::Path::new(path).exists())
}

fn read(source: &Source, format: Format, options: &TableOptions) -> Result<Items, HostError> {
    read_as(source, format, options).map_err(|error| match source.map() {
        Ok(bytes) if format::holds_pickles(&bytes) => {
            source.error("despite its name it holds pickles, which only Python can read").with_help(format::UNPICKLE)
        }
        _ => error,
    })
}

fn read_as(source: &Source, format: Format, options: &TableOptions) -> Result<Items, HostError> {
    let only = match format {
        Format::Safetensors => return safetensors::read(source),
        Format::Shards => return safetensors::read_shards(source),
        Format::Npz => return npz::read(source),
        Format::Json => return json::read(source),
        Format::Text => Item::Plain(HostValue::Str(text(source)?.into())),
        Format::Npy => match npy::read(source, "it", source.map()?)? {
            Item::Unsupported { error, .. } => return Err(error),
            item => item,
        },
        Format::Table { separator } => table::read(source, separator, options)?,
        Format::Png | Format::Jpeg => image::read(source)?,
    };
    Ok(Items::from([("".into(), only)]))
}

fn text(source: &Source) -> Result<String, HostError> {
    let text = source.read_text()?;
    Ok(if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text })
}

impl Item {
    fn ready(stored: StoredType, bytes: SharedBytes) -> Self {
        Self::Tensor(stored, Box::new(move || Ok(bytes.clone())))
    }
}

/// `None` for a shape that no tensor can have. Even an empty tensor's other sizes must not overflow when multiplied.
fn element_count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(8i64, |bytes, &size| bytes.checked_mul(size.max(1).try_into().ok()?))?;
    Some(shape.iter().product())
}

fn unknown_dtype(source: &Source, subject: &str, dtype: &str) -> HostError {
    let error = source.error(&format!("{subject} has the dtype {dtype}, which tl does not have"));
    error.with_help(format!("save it as one of {}", DType::ALL.map(DType::name).join(", ")))
}
