//! `load` at run time: one item of a file, checked against what the compiler expects.

use std::ops::Bound;
use std::sync::Arc;

use smallvec::smallvec;
use tl_runtime::files::{Expected, Extent, Fields, Format, Json, Load, StoredType, TableOptions, shape_text};
use tl_runtime::value::{HostError, HostResults, HostTensor, HostValue, Kind, excerpt};

use super::stamp::Stamp;
use super::{Disk, Item, Items, Source, items, json, table, widen};

/// Caches the last file and the last JSON text that have named items, since each item has an operation of its own.
#[derive(Default)]
pub(super) struct Loader {
    file: Option<OpenFile>,
    parsed: Option<(Arc<str>, Json)>,
}

struct OpenFile {
    source: Source,
    version: Option<Stamp>,
    /// For a table, the arguments that it was read with.
    table: Option<(Fields, TableOptions)>,
    contents: Contents,
}

enum Contents {
    Items(Items),
    Json(Json),
}

/// One item to find, and the error for a file that does not have it as expected.
struct Request<'a> {
    load: &'a Load,
    /// The expected size of each dimension, or `None` where any size will do.
    wanted: Vec<Option<usize>>,
    differs: &'a dyn Fn(String) -> HostError,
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
        let is_current = |file: &OpenFile| {
            *file.source.written == *path
                && file.source.version() == file.version
                && file
                    .table
                    .as_ref()
                    .is_none_or(|(fields, options)| (fields, options) == (&load.fields, &load.options))
        };
        let file = match self.file.take().filter(|file| load.name.is_some() && is_current(file)) {
            Some(file) => file,
            None => OpenFile::new(disk, path, format, load)?,
        };
        let differs = |how: String| mismatch_error(load, &file.source, &how);
        let request = Request::new(load, sizes, &differs);
        let results = match &file.contents {
            Contents::Items(items) => request.among(items, format, &file.source),
            Contents::Json(json) => request.in_json(json),
        };
        self.file = load.name.is_some().then_some(file);
        results
    }

    pub(super) fn parse_json(
        &mut self,
        text: &Arc<str>,
        load: &Load,
        sizes: &[HostValue],
    ) -> Result<HostResults, HostError> {
        let refusal = |reason: &str| HostError::new(format!("cannot parse the text {}: {reason}", excerpt(text)));
        let json = match self.parsed.take().filter(|(parsed, _)| Arc::ptr_eq(parsed, text)) {
            Some((_, json)) => json,
            None => {
                json::parse_bytes(text.as_bytes()).map_err(|it| HostError { help: it.help, ..refusal(&it.message) })?
            }
        };
        let differs = |how| refusal(&format!("it does not match `like`: {how}"));
        Request::new(load, sizes, &differs).in_json(&self.parsed.insert((text.clone(), json)).1)
    }

    /// Makes the next `load` open its file again. Tensors that were loaded before keep the old contents alive.
    pub(super) fn forget(&mut self) {
        *self = Self::default();
    }
}

impl OpenFile {
    fn new(disk: &Disk, path: &str, format: Format, load: &Load) -> Result<Self, HostError> {
        let source = disk.find(path)?;
        let (version, Load { fields, options, .. }) = (source.version(), load);
        let contents = match (format, &load.name) {
            (Format::Json, _) => Contents::Json(json::parse(&source)?),
            (Format::JsonLines, Some(_)) => {
                Contents::Items(json::read_lines(&source, fields, options.missing.as_ref())?)
            }
            (Format::Table { separator }, Some(_)) => {
                Contents::Items(table::read_columns(&source, separator, options, fields)?)
            }
            (Format::Text, None) if load.expected == Expected::Plain(Kind::Strings) => {
                Contents::Items(Items::from([("".into(), Item::Plain(HostValue::Strings(source.read_lines()?)))]))
            }
            _ => {
                // A table's text has no dtype of its own, so `like=` gives one as `dtype=` does.
                let dtype = match load.expected {
                    Expected::Tensor(dtype, _) if load.like.is_some() => options.dtype.or(Some(dtype)),
                    _ => options.dtype,
                };
                Contents::Items(items::read(disk, &source, format, &TableOptions { dtype, ..options.clone() })?)
            }
        };
        let table =
            matches!(format, Format::Table { .. } | Format::JsonLines).then(|| (fields.clone(), options.clone()));
        Ok(Self { source, version, table, contents })
    }
}

impl<'a> Request<'a> {
    fn new(load: &'a Load, sizes: &[HostValue], differs: &'a dyn Fn(String) -> HostError) -> Self {
        let mut given = sizes.iter().filter_map(HostValue::as_int);
        let wanted = |extent: &Extent| match extent {
            Extent::Fixed(size) => Some(*size),
            Extent::Given => given.next().map(|size| size as usize),
            Extent::Found => None,
        };
        let extents = if let Expected::Tensor(_, extents) = &load.expected { &extents[..] } else { &[] };
        Self { load, wanted: extents.iter().map(wanted).collect(), differs }
    }

    fn subject(&self) -> String {
        self.load.name.as_ref().map_or("the value".to_owned(), |name| format!("`{name}`"))
    }

    fn absent(&self) -> HostError {
        (self.differs)(format!("it has no {}", self.subject()))
    }

    fn in_json(&self, json: &Json) -> Result<HostResults, HostError> {
        let Load { name, expected, options, .. } = self.load;
        let part = name.as_ref().map_or(Some(json), |name| json.part_at(name)).ok_or_else(|| self.absent())?;
        self.check_lists(|key| json.part_at(key).is_some())?;
        let item = json::item(part, expected, &self.wanted, options.missing.as_ref());
        self.results(&item.map_err(|how| (self.differs)(format!("{} {how}", self.subject())))?, false)
    }

    fn among(&self, items: &Items, format: Format, source: &Source) -> Result<HostResults, HostError> {
        let item = match (&self.load.name, items.get("")) {
            (None, Some(only)) => only,
            (None, None) => return Err((self.differs)("it holds a list or record".to_owned())),
            (Some(_), Some(_)) if !format.has_names() => {
                return Err((self.differs)("it holds one value, not a list or record".to_owned()));
            }
            (Some(name), _) => items.get(name).ok_or_else(|| self.absent())?,
        };
        self.check_lists(|key| {
            let prefix = format!("{key}.");
            let next = items.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded)).next();
            items.contains_key(key) || next.is_some_and(|(name, _)| name.starts_with(&prefix))
        })?;
        let is_table = matches!(format, Format::Table { .. });
        match (item, &self.load.expected) {
            (Item::Tensor(stored, elements), &Expected::Tensor(dtype, _))
                if self.load.like.is_some()
                    && widen::is_wider_float(stored.dtype, dtype)
                    && self.fits(&stored.shape) =>
            {
                let wider = widen::floats(source, &elements()?, stored.dtype, dtype)?;
                self.results(&Item::ready(StoredType { dtype, shape: stored.shape.clone() }, wider), is_table)
            }
            _ => self.results(item, is_table),
        }
    }

    /// `has` says whether the file has an item with a key, or items under it.
    fn check_lists(&self, has: impl Fn(&str) -> bool) -> Result<(), HostError> {
        self.load.like.iter().flatten().try_for_each(|(list, length)| {
            let next = if list.is_empty() { length.to_string() } else { format!("{list}.{length}") };
            if has(&next) {
                Err((self.differs)(format!("it has `{next}`, past the end of a list of {length}")))
            } else {
                Ok(())
            }
        })
    }

    fn fits(&self, shape: &[usize]) -> bool {
        shape.len() == self.wanted.len()
            && shape.iter().zip(&self.wanted).all(|(size, wanted)| wanted.is_none_or(|wanted| wanted == *size))
    }

    fn results(&self, item: &Item, is_table: bool) -> Result<HostResults, HostError> {
        let mismatch = |wanted: String| {
            (self.differs)(format!("{} is {} in the file, not {wanted}", self.subject(), type_text(item)))
        };
        match (&self.load.expected, item) {
            (_, Item::Unsupported { error, .. }) => Err(error.clone()),
            (Expected::Plain(kind), _) => Ok(smallvec![plain(item, *kind)?.ok_or_else(|| mismatch(kind.to_string()))?]),
            (Expected::Tensor(dtype, extents), _) => {
                let wrong = || mismatch(format!("{dtype}{}", shape_text(&self.wanted)));
                let Item::Tensor(stored, elements) = item else { return Err(wrong()) };
                let shape = match (&stored.shape[..], extents.len()) {
                    // A 1-d tensor is saved as a table of one column.
                    (&[rows, 1], 1) if is_table => vec![rows],
                    (shape, _) => shape.to_vec(),
                };
                if stored.dtype != *dtype || !self.fits(&shape) {
                    return Err(wrong());
                }
                let found = shape.iter().zip(extents).filter(|(_, extent)| **extent == Extent::Found);
                let mut results: HostResults = found.map(|(size, _)| HostValue::Int(*size as i64)).collect();
                results.push(HostValue::Tensor(HostTensor { dtype: *dtype, shape, bytes: elements()? }));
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
