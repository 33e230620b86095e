//! What a file holds, in the same form for every format, and the choice of the reader that gives it.

use std::collections::BTreeMap;
use std::sync::Arc;

use half::{bf16, f16};
use tl_kernels::DType;
use tl_runtime::files::{Contents, Expected, Fields, Format, StoredType, TableOptions, UNPICKLE};
use tl_runtime::value::{HostError, HostValue, Kind, SharedBytes, element_bits};

use super::{Disk, Source, audio, image, json, npy, npz, safetensors, table};

const NAME_COLUMNS: &str = "name the columns that you want, as in `like={text: str[_], score: f32[_]}`";

/// What a file holds, by name. In a format without names, the one item has the empty name.
pub(super) type Items = BTreeMap<Arc<str>, Item>;

pub(super) enum Item {
    /// Its type, and a function that gives its elements. That may be costly, so it is called only for tensors in use.
    Tensor(StoredType, Box<dyn Fn() -> Result<SharedBytes, HostError>>),
    /// A number, a string or a list of strings.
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
        Format::Wav | Format::CompressedAudio => return Ok(Contents::Audio { channels: audio::channels(&source)? }),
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
        Format::Wav | Format::CompressedAudio => return audio::read(source),
        Format::Json | Format::JsonLines => {
            return Err(source.error("its columns have no types").with_help(NAME_COLUMNS));
        }
        Format::Text => Item::Plain(HostValue::Str(text(source)?.into())),
        Format::Npy if let Some(parts) = npy::read_complex(source)? => return Ok(parts),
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

/// A number from a text as an element. `None` for a fraction in an integer dtype, and beyond the dtype's range.
pub(super) fn exact_bits(dtype: DType, value: &HostValue) -> Option<u64> {
    let number = value.as_float()?;
    let is_held = match dtype {
        DType::F16 => f16::from_f32(number as f32).is_finite() == number.is_finite(),
        DType::BF16 => bf16::from_f32(number as f32).is_finite() == number.is_finite(),
        DType::F32 => (number as f32).is_finite() == number.is_finite(),
        DType::F64 => true,
        _ => number.fract() == 0.0,
    };
    element_bits(dtype, value).filter(|_| is_held)
}

/// Fails unless each field can be a table's column: strings, or a tensor of from 1 to `max_rank` dimensions.
pub(super) fn check_columns(source: &Source, fields: &Fields, max_rank: usize) -> Result<(), HostError> {
    let is_column = |expected: &Expected| match expected {
        Expected::Plain(kind) => *kind == Kind::Strings,
        Expected::Tensor(_, extents) => (1..=max_rank).contains(&extents.len()),
    };
    fields.iter().find(|(_, expected)| !is_column(expected)).map_or(Ok(()), |(name, _)| {
        Err(source.error(&format!("it is a table, and `{name}` in `like` is not a column")).with_help(NAME_COLUMNS))
    })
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
