//! Safetensors files: their tables of contents for the compiler, and their memory-mapped data for the run.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::Arc;

use memmap2::Mmap;
use safetensors::tensor::{Metadata, TensorInfo};
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use tl_kernels::DType;

use super::Source;
use crate::host::{HostError, HostTensor, SharedBytes};

/// One tensor in a file, with the type that it had at compile time.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct StoredTensor {
    pub source: Source,
    /// The whole key, such as `h.0.attn.bias`.
    pub name: Arc<str>,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

pub(super) fn table_of_contents(source: &Source) -> Result<Vec<StoredTensor>, HostError> {
    let file = MappedFile::open(source)?;
    let mut entries = Vec::from_iter(file.header.tensors());
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    entries.into_iter().map(|(name, info)| describe(source, &name, info)).collect()
}

fn describe(source: &Source, name: &str, info: &TensorInfo) -> Result<StoredTensor, HostError> {
    let dtype = match info.dtype {
        Dtype::BOOL => DType::Bool,
        Dtype::U8 => DType::U8,
        Dtype::I8 => DType::I8,
        Dtype::I16 => DType::I16,
        Dtype::I32 => DType::I32,
        Dtype::I64 => DType::I64,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F32 => DType::F32,
        Dtype::F64 => DType::F64,
        other => {
            let known = DType::ALL.map(DType::name).join(", ");
            let error = source.error(&format!("`{name}` has the dtype {other}, which tl does not have"));
            return Err(error.with_help(format!("save it as one of {known}")));
        }
    };
    // The file's length bounds the sizes of every tensor but an empty one.
    let extent = info.shape.iter().try_fold(8i64, |extent, &size| extent.checked_mul(size.max(1).try_into().ok()?));
    if extent.is_none() {
        return Err(source.error(&format!("`{name}` has the impossible shape {:?}", info.shape)));
    }
    Ok(StoredTensor { source: source.clone(), name: name.into(), dtype, shape: info.shape.clone() })
}

/// The files that a run has loaded from, each mapped once.
#[derive(Default)]
pub(crate) struct MappedFiles(HashMap<Arc<Path>, MappedFile>);

impl MappedFiles {
    pub(crate) fn load(&mut self, expected: &StoredTensor) -> Result<HostTensor, HostError> {
        let StoredTensor { source, name, dtype, shape } = expected;
        let file = match self.0.entry(source.local.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(MappedFile::open(source)?),
        };
        let changed = |how: String| {
            source
                .error(&format!("it changed after the program was compiled: {how}"))
                .with_help("run the program again")
        };
        let info = file.header.info(name).ok_or_else(|| changed(format!("`{name}` is gone")))?;
        let found = describe(source, name, info)?;
        if found != *expected {
            return Err(changed(format!("`{name}` was {dtype}{shape:?} and is {}{:?}", found.dtype, found.shape)));
        }
        let (start, end) = info.data_offsets;
        let bytes = file.bytes.slice(file.data_start + start..file.data_start + end);
        let bytes = bytes.ok_or_else(|| damaged(source, &SafeTensorError::MetadataIncompleteBuffer))?;
        Ok(HostTensor { dtype: found.dtype, shape: found.shape, bytes })
    }
}

struct MappedFile {
    bytes: SharedBytes,
    header: Metadata,
    data_start: usize,
}

impl MappedFile {
    fn open(source: &Source) -> Result<Self, HostError> {
        let file = source.open()?;
        // SAFETY: the map is read-only, and tl never writes into an existing file. As with any program that maps its
        // input, another process must not rewrite the file in place meanwhile.
        let map = unsafe { Mmap::map(&file) }.map_err(|error| source.unreadable(&error))?;
        if map.starts_with(b"version https://git-lfs") {
            return Err(source.error("it is a Git LFS pointer").with_help("`git lfs pull` fetches the real file"));
        }
        let (header_length, header) = SafeTensors::read_metadata(&map).map_err(|error| damaged(source, &error))?;
        Ok(Self { bytes: SharedBytes::from_map(map), header, data_start: size_of::<u64>() + header_length })
    }
}

fn damaged(source: &Source, error: &SafeTensorError) -> HostError {
    let reason = match error {
        SafeTensorError::HeaderTooLarge | SafeTensorError::InvalidHeader(_) => {
            "it is not a safetensors file".to_owned()
        }
        SafeTensorError::HeaderTooSmall | SafeTensorError::InvalidHeaderLength => {
            "it is cut short, or is not a safetensors file".to_owned()
        }
        SafeTensorError::MetadataIncompleteBuffer => "it is cut short, or longer than its header says".to_owned(),
        other => format!("its header is wrong: {other}"),
    };
    source.error(&reason).with_help("download or save the file again")
}
