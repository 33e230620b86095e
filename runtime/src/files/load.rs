//! `load` at run time: one item of a file, checked against what the compiler expects.

use std::ops::Bound;
use std::sync::Arc;

use smallvec::smallvec;
use tl_kernels::DType;

use super::stamp::Stamp;
use super::{Format, Item, Items, Source, StoredType, TableOptions, widen};
use crate::value::{HostError, HostResults, HostTensor, HostValue, Kind};

/// One item to read. Each has an operation of its own, so that those which a program never uses are not read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    /// Its whole key, such as `h.0.attn.bias`. `None` where the file is one value.
    pub name: Option<Arc<str>>,
    pub expected: Expected,
    pub options: TableOptions,
    /// With `like=`: the key and length of each list that the item is in. The file's lists must not be longer.
    pub like: Option<Vec<(Arc<str>, usize)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Expected {
    Tensor(DType, Vec<Extent>),
    /// A number or string. A 0-d tensor serves as a number, and an int as a float.
    Plain(Kind),
}

/// A size of an expected tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Extent {
    Fixed(usize),
    /// The operation's next operand.
    Given,
    /// Whatever the file has, which is the operation's next result.
    Found,
}

/// Caches the last file that has named items, since each item is loaded by an operation of its own.
#[derive(Default)]
pub(crate) struct Loader(Option<OpenFile>);

struct OpenFile {
    source: Source,
    version: Option<Stamp>,
    items: Items,
}

impl Loader {
    pub(crate) fn load(&mut self, load: &Load, path: &str, sizes: &[HostValue]) -> Result<HostResults, HostError> {
        let format = Format::to_load(path, &load.options)?;
        let is_current = |file: &OpenFile| *file.source.written == *path && file.source.version() == file.version;
        let file = match self.0.take().filter(is_current) {
            Some(file) => file,
            None => OpenFile::new(path, format, load)?,
        };
        let results = load.read(&file, format, sizes);
        self.0 = format.has_names().then_some(file);
        results
    }

    /// Makes the next `load` open its file again. Tensors that were loaded before keep the old contents alive.
    pub(crate) fn forget(&mut self) {
        self.0 = None;
    }
}

impl OpenFile {
    fn new(path: &str, format: Format, load: &Load) -> Result<Self, HostError> {
        let source = Source::find(path)?;
        // A table's text has no dtype of its own, so `like=` gives one as `dtype=` does.
        let dtype = match load.expected {
            Expected::Tensor(dtype, _) if load.like.is_some() => load.options.dtype.or(Some(dtype)),
            _ => load.options.dtype,
        };
        let (version, options) = (source.version(), TableOptions { dtype, ..load.options.clone() });
        Ok(Self { items: super::read(&source, format, &options)?, version, source })
    }

    /// Whether it has an item with this key, or items under it.
    fn has(&self, key: &str) -> bool {
        let prefix = format!("{key}.");
        let next = self.items.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded)).next();
        self.items.contains_key(key) || next.is_some_and(|(name, _)| name.starts_with(&prefix))
    }
}

impl Load {
    fn read(&self, file: &OpenFile, format: Format, sizes: &[HostValue]) -> Result<HostResults, HostError> {
        let differs = |how: String| self.differs(&file.source, &how);
        let subject = self.name.as_ref().map_or("the value".to_owned(), |name| format!("`{name}`"));
        let item = match (&self.name, format.has_names()) {
            (Some(name), true) => file.items.get(name).ok_or_else(|| differs(format!("it has no {subject}")))?,
            (Some(_), false) => return Err(differs("it holds one value, not a list or record".to_owned())),
            (None, _) => file.items.get("").ok_or_else(|| differs("it holds a list or record".to_owned()))?,
        };
        for (list, length) in self.like.iter().flatten() {
            let next = if list.is_empty() { length.to_string() } else { format!("{list}.{length}") };
            if file.has(&next) {
                return Err(differs(format!("it has `{next}`, past the end of a list of {length}")));
            }
        }
        let mismatch = |wanted: String| differs(format!("{subject} is {} in the file, not {wanted}", type_text(item)));
        match (&self.expected, item) {
            (_, Item::Unsupported { error, .. }) => Err(error.clone()),
            (Expected::Plain(kind), _) => Ok(smallvec![plain(item, *kind)?.ok_or_else(|| mismatch(kind.to_string()))?]),
            (Expected::Tensor(dtype, extents), _) => {
                let wanted = wanted_sizes(extents, sizes);
                let fits = |shape: &[usize]| {
                    shape.len() == wanted.len()
                        && shape.iter().zip(&wanted).all(|(size, wanted)| wanted.is_none_or(|wanted| wanted == *size))
                };
                let wrong = || mismatch(format!("{dtype}{}", shape_text(&wanted)));
                let Item::Tensor(stored, elements) = item else { return Err(wrong()) };
                let shape = match (format, &stored.shape[..], extents.len()) {
                    // A 1-d tensor is saved as a table of one column.
                    (Format::Table { .. }, &[rows, 1], 1) => vec![rows],
                    (_, shape, _) => shape.to_vec(),
                };
                let widens = self.like.is_some() && widen::is_wider_float(stored.dtype, *dtype);
                if !(stored.dtype == *dtype || widens) || !fits(&shape) {
                    return Err(wrong());
                }
                let bytes = elements()?;
                let bytes = if widens { widen::floats(&file.source, &bytes, stored.dtype, *dtype)? } else { bytes };
                let found = shape.iter().zip(extents).filter(|(_, extent)| **extent == Extent::Found);
                let mut results: HostResults = found.map(|(size, _)| HostValue::Int(*size as i64)).collect();
                results.push(HostValue::Tensor(HostTensor { dtype: *dtype, shape, bytes }));
                Ok(results)
            }
        }
    }

    fn differs(&self, source: &Source, how: &str) -> HostError {
        match self.like {
            Some(_) => source.error(&format!("it does not match `like`: {how}")),
            None => source
                .error(&format!("it changed after the program was compiled: {how}"))
                .with_help("run the program again, or say what the file holds with `load(path, like=value)`"),
        }
    }
}

/// `None` where any size will do.
fn wanted_sizes(extents: &[Extent], given: &[HostValue]) -> Vec<Option<usize>> {
    let mut given = given.iter().filter_map(HostValue::as_int);
    let wanted = |extent: &Extent| match extent {
        Extent::Fixed(size) => Some(*size),
        Extent::Given => given.next().map(|size| size as usize),
        Extent::Found => None,
    };
    extents.iter().map(wanted).collect()
}

/// `item` as a number or string of this kind, if it is one.
fn plain(item: &Item, kind: Kind) -> Result<Option<HostValue>, HostError> {
    let value = match item {
        Item::Plain(value) => value.clone(),
        Item::Tensor(StoredType { dtype, shape }, elements) if shape.is_empty() => {
            HostTensor { dtype: *dtype, shape: Vec::new(), bytes: elements()? }.element(0)
        }
        Item::Tensor(..) | Item::Unsupported { .. } => return Ok(None),
    };
    Ok(match (kind, value) {
        (Kind::Float, HostValue::Int(value)) => Some(HostValue::Float(value as f64)),
        (_, value) => Some(value).filter(|value| value.kind() == Some(kind)),
    })
}

fn type_text(item: &Item) -> String {
    match item {
        Item::Tensor(StoredType { dtype, shape }, _) => format!("{dtype}{shape:?}"),
        Item::Plain(value) => value.kind().map(|kind| kind.to_string()).unwrap_or_default(),
        Item::Unsupported { .. } => "of another dtype".to_owned(),
    }
}

/// With `_` for a size that is not known.
pub(super) fn shape_text(shape: &[Option<usize>]) -> String {
    let sizes: Vec<String> = shape.iter().map(|size| size.map_or("_".to_owned(), |size| size.to_string())).collect();
    format!("[{}]", sizes.join(", "))
}
