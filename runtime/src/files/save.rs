//! What a `save` writes, and the check that a format can hold it.

use std::collections::HashSet;
use std::sync::Arc;

use tl_kernels::DType;

use super::format::{MAX_JPEG_SIDE, MAX_PIXELS, MAX_PNG_SIDE, SAFETENSORS_METADATA, endings};
use super::{COMPLEX_PARTS, Files, Format};
use crate::value::{HostError, HostValue, Kind, Outline, Tree};

/// A WAV file names this many speakers. The limit also catches samples that are given as [n, channels].
const MAX_WAV_CHANNELS: usize = 18;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Save {
    pub outline: Outline,
    pub appends: bool,
}

/// The type of a leaf that is to be saved. A size is `None` if only the run knows it.
#[derive(Clone)]
pub enum LeafType {
    Plain(Kind),
    Strings(Option<usize>),
    Tensor(DType, Vec<Option<usize>>),
}

/// The name and type of a tensor in a file.
#[derive(Clone)]
pub struct Saved {
    pub name: Option<Arc<str>>,
    pub dtype: DType,
    pub shape: Vec<Option<usize>>,
}

/// Why a format cannot hold a value, and what to do about it.
type Refusal = (String, String);

fn refuse<T>(reason: impl Into<String>, help: impl Into<String>) -> Result<T, Refusal> {
    Err((reason.into(), help.into()))
}

/// The format of `path`, if it can hold `value`. Also the tensors that a plain `load` will then find in the file.
pub fn check_save(path: &str, value: &Tree<LeafType>, appends: bool) -> Result<(Format, Vec<Saved>), HostError> {
    check(path, value, appends).map_err(|(reason, help)| cannot_save(path, &reason).with_help(help))
}

fn check(path: &str, value: &Tree<LeafType>, appends: bool) -> Result<(Format, Vec<Saved>), Refusal> {
    if path.contains("://") {
        return refuse("it is an address", "`save` writes to this machine's disks only");
    }
    let Some(format) = Format::to_save(path) else {
        let help = format!("`save` writes {}", endings(Format::can_be_saved));
        return refuse("its name does not end in a format that tl writes", help);
    };
    if appends && !format.can_be_appended_to() {
        let help = format!("`append=true` is for {}", endings(Format::can_be_appended_to));
        return refuse("nothing can be appended to this format", help);
    }
    let any_table = || vec![Saved { name: None, dtype: DType::F32, shape: vec![None, None] }];
    let saved = match (format, value) {
        (Format::Json, _) => Vec::new(),
        (Format::Text, Tree::Leaf(LeafType::Plain(Kind::Str) | LeafType::Strings(_))) => Vec::new(),
        (Format::Text, Tree::List(items)) if items.is_empty() => Vec::new(),
        (Format::Text, _) => {
            return refuse("it holds a string, or a list of strings", "`str(x)` gives any value's text");
        }
        (Format::Table { .. } | Format::JsonLines, Tree::Record(fields)) => {
            check_rows(fields, format).map(|()| any_table())?
        }
        (Format::JsonLines, _) => {
            return refuse("it holds a record of columns", "give them names, as in `{text, score}`");
        }
        (Format::Wav, _) => vec![check_audio(value)?],
        _ if appends => check_tensors(value, format).map(|_| any_table())?,
        _ => check_tensors(value, format)?,
    };
    Ok((format, saved))
}

fn check_tensors(value: &Tree<LeafType>, format: Format) -> Result<Vec<Saved>, Refusal> {
    match (format.has_names(), matches!(value, Tree::List(_) | Tree::Record(_))) {
        (true, false) => return refuse("it holds a list or record", "give the value a name, as in `{x}`, or use .npy"),
        (false, true) if matches!(format, Format::Table { .. }) => {
            return refuse("it holds a tensor, or a record of columns", "give the columns names, as in `{step, loss}`");
        }
        (false, true) if format == Format::Npy && is_complex(value) => {}
        (false, true) => return refuse("it holds one tensor", "a list or record goes in .safetensors or .npz"),
        _ => {}
    }
    let mut names = HashSet::new();
    let saved = |(name, leaf): (Option<Arc<str>>, &Tree<LeafType>)| {
        let subject = || name.as_ref().map_or("this".to_owned(), |name| format!("`{name}`"));
        let (dtype, shape) = match leaf {
            _ if !names.insert(name.clone()) => {
                return refuse(format!("two values would have the name {}", subject()), "rename one of them");
            }
            Tree::Leaf(LeafType::Tensor(dtype, shape)) => (*dtype, shape.clone()),
            Tree::Leaf(LeafType::Plain(Kind::Bool)) => (DType::Bool, Vec::new()),
            Tree::Leaf(LeafType::Plain(Kind::Int)) => (DType::I64, Vec::new()),
            Tree::Leaf(LeafType::Plain(Kind::Float)) => (DType::F64, Vec::new()),
            Tree::Leaf(_) => {
                let help = "`utf8(text)` gives a tensor; .txt, .json and a table's named columns hold text";
                return refuse(format!("it holds tensors and numbers, but {} is text", subject()), help);
            }
            _ => return refuse(format!("it holds tensors and numbers, but {} is `none`", subject()), "leave it out"),
        };
        let saved = Saved { name, dtype, shape };
        check_tensor(&saved, format).map(|()| saved)
    };
    value.flattened().into_iter().map(saved).collect()
}

fn is_complex(value: &Tree<LeafType>) -> bool {
    let [real, imaginary] = COMPLEX_PARTS.map(|name| match value.part(name) {
        Some(Tree::Leaf(LeafType::Tensor(dtype @ (DType::F32 | DType::F64), shape))) => Some((dtype, shape)),
        _ => None,
    });
    real.is_some() && real == imaginary && value.flattened().len() == COMPLEX_PARTS.len()
}

fn check_tensor(Saved { name, dtype, shape }: &Saved, format: Format) -> Result<(), Refusal> {
    let type_text = || format!("{dtype}{}", shape_text(shape));
    let longest = if format == Format::Png { MAX_PNG_SIDE } else { MAX_JPEG_SIDE };
    match format {
        Format::Safetensors if name.as_deref() == Some(SAFETENSORS_METADATA) => {
            refuse("the format keeps the name `__metadata__` for itself", "choose another key")
        }
        Format::Npy | Format::Npz if *dtype == DType::BF16 => {
            refuse(format!("NumPy has no {dtype}"), "convert it with `.to(f32)`, or use .safetensors")
        }
        Format::Table { .. } if !matches!(shape.len(), 1 | 2) => {
            refuse(format!("a table is a 1-d or 2-d tensor, not {}", type_text()), "reshape it, or use .npy")
        }
        Format::Png | Format::Jpeg if *dtype != DType::U8 || !matches!(shape[..], [_, _] | [_, _, None | Some(3)]) => {
            let help = "`(x.clamp(0, 1) * 255).round().to(u8)` gives bytes; `x.permute(1, 2, 0)` puts colours last";
            refuse(format!("an image is u8[h, w] or u8[h, w, 3], not {}", type_text()), help)
        }
        Format::Png | Format::Jpeg if shape.iter().flatten().any(|size| !(1..=longest).contains(size)) => {
            refuse(format!("an image's sides are from 1 to {longest}, and this is {}", type_text()), "use .npy")
        }
        Format::Png | Format::Jpeg if shape[..2].iter().flatten().product::<usize>() > MAX_PIXELS => {
            refuse(format!("an image has at most {MAX_PIXELS} pixels, and this is {}", type_text()), "use .npy")
        }
        _ => Ok(()),
    }
}

/// A record of rows has columns of one length, or single values for one row. In JSON Lines, a list beside a single
/// value is an array in that row.
fn check_rows(fields: &[(Arc<str>, Tree<LeafType>)], format: Format) -> Result<(), Refusal> {
    let Some((first, _)) = fields.first() else { return refuse("the record has no columns", "give it a field") };
    if let Some((name, _)) = fields.iter().find(|(_, field)| format != Format::JsonLines && !field.fits_cells()) {
        let help = "a column is a 1-d tensor, or a list of numbers or strings; .jsonl holds nested values too";
        return refuse(format!("`{name}` has more than one value for each row"), help);
    }
    let single = fields.iter().find(|(_, field)| field.column_length().is_none());
    let mut columns = fields.iter().filter_map(|(name, field)| Some((name, field.column_length()?)));
    match single {
        Some(_) if format == Format::JsonLines => Ok(()),
        Some((single, _)) => columns.next().map_or(Ok(()), |(column, _)| {
            let help = "give every field as a column of one length, or every one as a single value for one row";
            refuse(format!("`{column}` is a column, and `{single}` a single value"), help)
        }),
        None => {
            let mut known = columns.filter_map(|(name, length)| Some((name, length?)));
            let (name, length) = known.next().unwrap_or((first, 0));
            known.find(|(_, other)| *other != length).map_or(Ok(()), |(other, other_length)| {
                let reason = format!("the column `{name}` has {length} rows, and `{other}` has {other_length}");
                refuse(reason, "give the columns one length")
            })
        }
    }
}

impl Tree<LeafType> {
    /// `None` for a single value, and `Some(None)` for a column whose length is not known.
    fn column_length(&self) -> Option<Option<usize>> {
        match self {
            Self::List(items) => Some(Some(items.len())),
            Self::Leaf(LeafType::Strings(length)) => Some(*length),
            Self::Leaf(LeafType::Tensor(_, shape)) => shape.first().copied(),
            Self::Leaf(LeafType::Plain(_)) | Self::None | Self::Record(_) => None,
        }
    }

    /// Whether it is one cell of a table, or a column of them.
    fn fits_cells(&self) -> bool {
        match self {
            Self::List(items) => items.iter().all(|item| item.column_length().is_none() && item.fits_cells()),
            Self::Leaf(LeafType::Tensor(_, shape)) => shape.len() <= 1,
            Self::Leaf(_) | Self::None => true,
            Self::Record(_) => false,
        }
    }
}

fn check_audio(value: &Tree<LeafType>) -> Result<Saved, Refusal> {
    let help =
        "write `{samples, rate}`, with floats of the shape [channels, n] and an int; `x[none]` makes one channel";
    let (
        Tree::Record(fields),
        Some(Tree::Leaf(LeafType::Tensor(dtype, shape))),
        Some(Tree::Leaf(LeafType::Plain(Kind::Int))),
    ) = (value, value.part("samples"), value.part("rate"))
    else {
        return refuse("it holds samples and their rate", help);
    };
    match shape[..] {
        _ if fields.len() > 2 => refuse("it holds only samples and their rate", help),
        [channels, _] if dtype.is_float() && channels.is_none_or(|count| (1..=MAX_WAV_CHANNELS).contains(&count)) => {
            Ok(Saved { name: None, dtype: DType::F32, shape: vec![channels, None] })
        }
        _ => {
            let found = format!("{dtype}{}", shape_text(shape));
            refuse(format!("its samples are floats in 1 to {MAX_WAV_CHANNELS} rows, not {found}"), help)
        }
    }
}

pub(crate) fn save(files: &dyn Files, path: &str, save: &Save, leaves: &[HostValue]) -> Result<(), HostError> {
    let value = save.outline.filled(leaves);
    let types = value.map(&mut |leaf| match leaf {
        HostValue::Tensor(tensor) => LeafType::Tensor(tensor.dtype, tensor.shape.iter().copied().map(Some).collect()),
        HostValue::Strings(items) => LeafType::Strings(Some(items.len())),
        plain => LeafType::Plain(plain.kind().expect("only a tensor has no kind")),
    });
    files.save(path, check_save(path, &types, save.appends)?.0, &value, save.appends)
}

pub fn cannot_save(path: &str, reason: &str) -> HostError {
    HostError::new(format!("cannot save `{path}`: {reason}"))
}

/// A shape as errors show it, with `_` for a size that is not known.
pub fn shape_text(shape: &[Option<usize>]) -> String {
    let sizes: Vec<String> = shape.iter().map(|size| size.map_or("_".to_owned(), |size| size.to_string())).collect();
    format!("[{}]", sizes.join(", "))
}
