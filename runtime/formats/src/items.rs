//! What a file holds, in the same form for every format, and the choice of the reader that gives it.

use std::collections::BTreeMap;
use std::sync::Arc;

use tl_kernels::DType;
use tl_runtime::files::{Contents, Format, StoredType, TableOptions, UNPICKLE};
use tl_runtime::value::{HostError, HostValue, SharedBytes};

use super::{Disk, Source, image, json, npy, npz, safetensors, table};

/// What a file holds, by name. In a format without names, the one item has the empty name.
pub(super) type Items = BTreeMap<Arc<str>, Item>;

pub(super) enum Item {
    /// Its type, and a function that gives its elements. That may be costly, so it is called only for tensors in use.
    Tensor(StoredType, Box<dyn Fn() -> Result<SharedBytes, HostError>>),
    /// A number or a string.
    Plain(HostValue),
    /// An entry that tl cannot represent, with the error for a program that uses it.
    Unsupported { shape: Vec<usize>, error: HostError },
}

/// Reads what `load(path)` needs at compile time.
pub(super) fn inspect(disk: &Disk, path: &str, options: &TableOptions) -> Result<Contents, HostError> {
    // The format comes first, so that nothing is downloaded only to be refused.
    let format = Format::to_load(path, options)?;
    let source = disk.find(path)?;
    match format {
        Format::Json => return Ok(Contents::Json(json::parse(&source)?)),
        Format::Text => return Ok(Contents::Text(text(&source)?)),
        _ => {}
    }
    let types = read(disk, &source, format, options)?.into_iter().filter_map(|(name, item)| match item {
        Item::Tensor(stored, _) => Some((name, stored)),
        // It gets a type so that the program compiles. If anything uses it, its `Load` runs and gives the error.
        Item::Unsupported { shape, .. } => Some((name, StoredType { dtype: DType::F32, shape })),
        Item::Plain(_) => None,
    });
    let mut types: BTreeMap<_, _> = types.collect();
    let only = if format.has_names() { None } else { types.remove("") };
    Ok(only.map_or(Contents::Tensors(types), Contents::Tensor))
}

pub(super) fn read(disk: &Disk, source: &Source, format: Format, options: &TableOptions) -> Result<Items, HostError> {
    read_as(disk, source, format, options).map_err(|error| match source.map() {
        Ok(bytes) if holds_pickles(&bytes) => {
            source.error("despite its name it holds pickles, which only Python can read").with_help(UNPICKLE)
        }
        _ => error,
    })
}

fn read_as(disk: &Disk, source: &Source, format: Format, options: &TableOptions) -> Result<Items, HostError> {
    let only = match format {
        Format::Safetensors => return safetensors::read(source),
        Format::Shards => return safetensors::read_shards(disk, source),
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
    pub(super) fn ready(stored: StoredType, bytes: SharedBytes) -> Self {
        Self::Tensor(stored, Box::new(move || Ok(bytes.clone())))
    }
}

/// `None` for a shape that no tensor can have. Even an empty tensor's other sizes must not overflow when multiplied.
pub(super) fn element_count(shape: &[usize]) -> Option<usize> {
    shape.iter().try_fold(8i64, |bytes, &size| bytes.checked_mul(size.max(1).try_into().ok()?))?;
    Some(shape.iter().product())
}

pub(super) fn unknown_dtype(source: &Source, subject: &str, dtype: &str) -> HostError {
    let error = source.error(&format!("{subject} has the dtype {dtype}, which tl does not have"));
    error.with_help(format!("save it as one of {}", DType::ALL.map(DType::name).join(", ")))
}

/// Whether a file starts as a pickle does, or as PyTorch's archive of them.
pub(super) fn holds_pickles(bytes: &[u8]) -> bool {
    match bytes {
        [0x80, 2..=5, 1..=255, ..] => true,
        [b'P', b'K', rest @ ..] => rest.windows(9).take(300).any(|name| name == b"/data.pkl"),
        _ => false,
    }
}
