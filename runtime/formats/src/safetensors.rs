//! Safetensors files, whose tensors are read in place, and indexes of several.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io::{self, Write};

use safetensors::{Dtype, SafeTensorError, SafeTensors};
use serde_json::json;
use tl_kernels::DType;
use tl_runtime::files::{SAFETENSORS_METADATA, StoredType};
use tl_runtime::value::{HostError, HostTensor, SharedBytes};

use super::widen::Unsigned;
use super::{Disk, Item, Items, Source, element_count, json, unknown_dtype};

/// The bytes that give the header's length.
const PREFIX: usize = size_of::<u64>();
/// The longest header that the format's readers accept.
const MAX_HEADER_BYTES: usize = 100_000_000;

fn code(dtype: DType) -> Dtype {
    match dtype {
        DType::Bool => Dtype::BOOL,
        DType::U8 => Dtype::U8,
        DType::I8 => Dtype::I8,
        DType::I16 => Dtype::I16,
        DType::I32 => Dtype::I32,
        DType::I64 => Dtype::I64,
        DType::F16 => Dtype::F16,
        DType::BF16 => Dtype::BF16,
        DType::F32 => Dtype::F32,
        DType::F64 => Dtype::F64,
    }
}

pub(super) fn read(source: &Source) -> Result<Items, HostError> {
    let file = source.map()?;
    let header_text = file.split_first_chunk::<PREFIX>().and_then(|(length, rest)| {
        rest.get(..u64::from_le_bytes(*length).try_into().ok()?).filter(|text| text.starts_with(b"{"))
    });
    // The library would keep the last of two tensors with one name, and has no limit on the number of items.
    if let Some(Err(error)) = header_text.map(json::parse_bytes) {
        return Err(source.damaged(&format!("its header is wrong: {error}")));
    }
    let (header_length, header) = SafeTensors::read_metadata(&file).map_err(|error| damaged(source, &error))?;
    let data = file.slice(PREFIX + header_length..file.len());
    let mut items = Items::new();
    for name in header.offset_keys() {
        let Some(info) = header.info(&name) else { continue };
        if element_count(&info.shape).is_none() {
            return Err(source.error(&format!("`{name}` has the impossible shape {:?}", info.shape)));
        }
        let bytes = data.as_ref().and_then(|data| data.slice(info.data_offsets.0..info.data_offsets.1));
        let bytes = bytes.ok_or_else(|| damaged(source, &SafeTensorError::MetadataIncompleteBuffer))?;
        let item = item(source, format!("`{name}`"), info.dtype, info.shape.clone(), bytes);
        items.insert(name.into(), item);
    }
    Ok(items)
}

fn item(source: &Source, subject: String, stored: Dtype, shape: Vec<usize>, bytes: SharedBytes) -> Item {
    if let Some(dtype) = DType::ALL.into_iter().find(|dtype| code(*dtype) == stored) {
        return Item::ready(StoredType { dtype, shape }, bytes);
    }
    let unsigned = match stored {
        Dtype::U16 => Unsigned::U16,
        Dtype::U32 => Unsigned::U32,
        Dtype::U64 => Unsigned::U64,
        _ => return Item::Unsupported { shape, error: unknown_dtype(source, &subject, &stored.to_string()) },
    };
    let source = source.clone();
    let elements = move || unsigned.widen(&source, &subject, bytes.clone());
    Item::Tensor(StoredType { dtype: unsigned.loaded_as(), shape }, Box::new(elements))
}

/// The tensors that an index lists, each from the file beside it that the index names.
pub(super) fn read_shards(disk: &Disk, index: &Source) -> Result<Items, HostError> {
    let listing = json::parse(index)?;
    let weight_map = listing.object_at("weight_map").ok_or_else(|| index.error("it has no `weight_map`"))?;
    let folder = index.written.strip_suffix(index.file_name()).unwrap_or_default();
    let stays_inside = |shard: &&str| shard.split(['/', '\\']).all(|step| !matches!(step, "" | ".."));
    let (mut items, mut shards) = (Items::new(), HashMap::new());
    for (name, shard) in weight_map {
        let shard = shard.as_str().filter(stays_inside);
        let shard = shard.ok_or_else(|| index.error(&format!("it names no file in its folder for `{name}`")))?;
        let tensors = match shards.entry(shard) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(read(&disk.find(&format!("{folder}{shard}"))?)?),
        };
        let found = tensors.remove_entry(name);
        items.extend([found.ok_or_else(|| index.damaged(&format!("`{name}` is not in `{shard}`, as it says")))?]);
    }
    Ok(items)
}

pub(super) fn write(output: &mut impl Write, mut tensors: Vec<(&str, HostTensor)>) -> io::Result<()> {
    // With the widest elements first, every tensor is aligned.
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.dtype.bytes()));
    // The transformers library refuses a file without this metadata.
    let (mut header, mut end) = (json!({SAFETENSORS_METADATA: {"format": "pt"}}), 0);
    for (name, tensor) in &tensors {
        let start = end;
        end += tensor.data().len();
        header[name] = json!({"dtype": code(tensor.dtype), "shape": tensor.shape, "data_offsets": [start, end]});
    }
    let mut header = header.to_string().into_bytes();
    header.resize(header.len().next_multiple_of(PREFIX), b' ');
    if header.len() > MAX_HEADER_BYTES || json::parse_bytes(&header).is_err() {
        return Err(io::Error::other("its list of tensors would be too long to read back: stack them, or use .npz"));
    }
    output.write_all(&(header.len() as u64).to_le_bytes())?;
    output.write_all(&header)?;
    tensors.iter().try_for_each(|(_, tensor)| output.write_all(tensor.data()))
}

fn damaged(source: &Source, error: &SafeTensorError) -> HostError {
    source.damaged(&match error {
        SafeTensorError::HeaderTooLarge | SafeTensorError::InvalidHeader(_) => {
            "it is not a safetensors file".to_owned()
        }
        SafeTensorError::HeaderTooSmall | SafeTensorError::InvalidHeaderLength => {
            "it is cut short, or is not a safetensors file".to_owned()
        }
        SafeTensorError::MetadataIncompleteBuffer => "it is cut short, or longer than its header says".to_owned(),
        other => format!("its header is wrong: {other}"),
    })
}
