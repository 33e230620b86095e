//! `load` at run time: one item of a file, checked against what the compiler expects.

use std::ops::Bound;

use smallvec::smallvec;
use tl_runtime::files::{Expected, Extent, Format, Load, StoredType, TableOptions, shape_text};
use tl_runtime::value::{HostError, HostResults, HostTensor, HostValue, Kind};

use super::stamp::Stamp;
use super::{Disk, Item, Items, Source, items, widen};

/// Caches the last file that has named items, since each item is loaded by an operation of its own.
#[derive(Default)]
pub(super) struct Loader(Option<OpenFile>);

struct OpenFile {
    source: Source,
    version: Option<Stamp>,
    items: Items,
}

impl Loader {
    pub(super) fn load(
        &mut self,
        disk: &Disk,
        load: &Load,
        path: &str,
        sizes: &[HostValue],
    ) -> Result<HostResults, HostError> {
        let format = Format::to_load(path, &load.options)?;
        let is_current = |file: &OpenFile| *file.source.written == *path && file.source.version() == file.version;
        let file = match self.0.take().filter(is_current) {
            Some(file) => file,
            None => OpenFile::new(disk, path, format, load)?,
        };
        let results = file.read(load, format, sizes);
        self.0 = format.has_names().then_some(file);
        results
    }

    /// Makes the next `load` open its file again. Tensors that were loaded before keep the old contents alive.
    pub(super) fn forget(&mut self) {
        self.0 = None;
    }
}

impl OpenFile {
    fn new(disk: &Disk, path: &str, format: Format, load: &Load) -> Result<Self, HostError> {
        let source = disk.find(path)?;
        // A table's text has no dtype of its own, so `like=` gives one as `dtype=` does.
        let dtype = match load.expected {
            Expected::Tensor(dtype, _) if load.like.is_some() => load.options.dtype.or(Some(dtype)),
            _ => load.options.dtype,
        };
        let (version, options) = (source.version(), TableOptions { dtype, ..load.options.clone() });
        Ok(Self { items: items::read(disk, &source, format, &options)?, version, source })
    }

    /// Whether it has an item with this key, or items under it.
    fn has(&self, key: &str) -> bool {
        let prefix = format!("{key}.");
        let next = self.items.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded)).next();
        self.items.contains_key(key) || next.is_some_and(|(name, _)| name.starts_with(&prefix))
    }

    fn read(&self, load: &Load, format: Format, sizes: &[HostValue]) -> Result<HostResults, HostError> {
        let differs = |how: String| mismatch_error(load, &self.source, &how);
        let subject = load.name.as_ref().map_or("the value".to_owned(), |name| format!("`{name}`"));
        let item = match (&load.name, format.has_names()) {
            (Some(name), true) => self.items.get(name).ok_or_else(|| differs(format!("it has no {subject}")))?,
            (Some(_), false) => return Err(differs("it holds one value, not a list or record".to_owned())),
            (None, _) => self.items.get("").ok_or_else(|| differs("it holds a list or record".to_owned()))?,
        };
        for (list, length) in load.like.iter().flatten() {
            let next = if list.is_empty() { length.to_string() } else { format!("{list}.{length}") };
            if self.has(&next) {
                return Err(differs(format!("it has `{next}`, past the end of a list of {length}")));
            }
        }
        let mismatch = |wanted: String| differs(format!("{subject} is {} in the file, not {wanted}", type_text(item)));
        match (&load.expected, item) {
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
                let widens = load.like.is_some() && widen::is_wider_float(stored.dtype, *dtype);
                if !(stored.dtype == *dtype || widens) || !fits(&shape) {
                    return Err(wrong());
                }
                let bytes = elements()?;
                let bytes = if widens { widen::floats(&self.source, &bytes, stored.dtype, *dtype)? } else { bytes };
                let found = shape.iter().zip(extents).filter(|(_, extent)| **extent == Extent::Found);
                let mut results: HostResults = found.map(|(size, _)| HostValue::Int(*size as i64)).collect();
                results.push(HostValue::Tensor(HostTensor { dtype: *dtype, shape, bytes }));
                Ok(results)
            }
        }
    }
}

fn mismatch_error(load: &Load, source: &Source, how: &str) -> HostError {
    match load.like {
        Some(_) => source.error(&format!("it does not match `like`: {how}")),
        None => source
            .error(&format!("it changed after the program was compiled: {how}"))
            .with_help("run the program again, or say what the file holds with `load(path, like=value)`"),
    }
}

/// The expected size of each dimension, or `None` where any size will do.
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
