//! NumPy's arrays. One that is little-endian and row-major is read in place.

use std::io::{self, Read, Write};

use tl_kernels::DType;

use super::{Item, Source, StoredType, unknown_dtype};
use crate::value::{HostError, HostTensor, SharedBytes};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far more than any array of numbers needs.
const MAX_HEADER_BYTES: u32 = 1 << 16;
const ALIGNMENT: usize = 64;

/// NumPy's name for `dtype`, without the byte order.
pub(super) fn code(dtype: DType) -> Option<String> {
    let kind = match dtype {
        DType::Bool => 'b',
        DType::U8 => 'u',
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => 'i',
        DType::F16 | DType::F32 | DType::F64 => 'f',
        DType::BF16 => return None,
    };
    Some(format!("{kind}{}", dtype.bytes()))
}

/// The array that is all of `bytes`. Errors call it `subject`.
pub(super) fn read(source: &Source, subject: &str, bytes: SharedBytes) -> Result<Item, HostError> {
    let header = Header::read(source, subject, &mut &bytes[..], bytes.len() as u64)?;
    let data = bytes.slice(header.data_start..bytes.len()).expect("the header was read from these bytes");
    let source = source.clone();
    Ok(Item::Tensor(header.stored.clone(), Box::new(move || header.arranged(&source, data.clone()))))
}

pub(super) struct Header {
    pub stored: StoredType,
    pub data_start: usize,
    is_big_endian: bool,
    is_column_major: bool,
}

impl Header {
    /// Reads the start of an array that, with its header, is `length` bytes long.
    pub(super) fn read(source: &Source, subject: &str, input: &mut impl Read, length: u64) -> Result<Self, HostError> {
        let damaged = |fault: &str| source.damaged(&format!("{subject} {fault}"));
        let (text, data_start) = dictionary(input).ok_or_else(|| damaged("is cut short, or is not a NumPy array"))?;
        let wrong = || damaged("has a wrong header");
        let descriptor = field(&text, "descr").ok_or_else(wrong)?;
        let descriptor = descriptor.strip_prefix('\'').and_then(|rest| rest.split('\'').next()).unwrap_or("record");
        let name = descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(descriptor);
        if name.starts_with('O') {
            let error = source.error(&format!("{subject} holds pickled objects, which only Python can read"));
            return Err(error.with_help("save an array of numbers: `np.save(path, np.stack(arrays))`"));
        }
        let dtype = DType::ALL.into_iter().find(|dtype| code(*dtype).is_some_and(|code| code == name));
        let dtype = dtype.ok_or_else(|| unknown_dtype(source, subject, &format!("`{descriptor}`")))?;
        let stored = StoredType { dtype, shape: field(&text, "shape").and_then(sizes).ok_or_else(wrong)? };
        let order = field(&text, "fortran_order").filter(|rest| rest.starts_with("True") || rest.starts_with("False"));
        let is_column_major = order.ok_or_else(wrong)?.starts_with("True");
        let needed =
            stored.byte_count().ok_or_else(|| damaged(&format!("has the impossible shape {:?}", stored.shape)));
        let (needed, found) = (needed? as u64, length.saturating_sub(data_start as u64));
        if found != needed {
            let fault = if found < needed { "is cut short" } else { "is longer than its header says" };
            return Err(damaged(&format!("{fault}: {dtype}{:?} takes {needed} bytes, not {found}", stored.shape)));
        }
        Ok(Self { stored, data_start, is_big_endian: descriptor.starts_with('>'), is_column_major })
    }

    /// The array's `data`, little-endian and row-major.
    pub(super) fn arranged(&self, source: &Source, data: SharedBytes) -> Result<SharedBytes, HostError> {
        if !self.is_big_endian && !self.is_column_major {
            return Ok(data);
        }
        let (width, mut bytes) = (self.stored.dtype.bytes(), source.buffer(data.len())?);
        if self.is_column_major {
            write_row_major(&mut bytes, &data, &self.stored.shape, width);
        } else {
            bytes.extend_from_slice(&data);
        }
        if self.is_big_endian {
            bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(bytes.into())
    }
}

/// The header's Python dictionary, without spaces and in single quotes, and where the data starts.
fn dictionary(input: &mut impl Read) -> Option<(String, usize)> {
    let (mut start, mut length) = ([0; MAGIC.len() + 2], [0; 4]);
    input.read_exact(&mut start).ok()?;
    let length_bytes = match start.strip_prefix(MAGIC)? {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        _ => return None,
    };
    input.read_exact(&mut length[..length_bytes]).ok()?;
    let mut text = vec![0; Some(u32::from_le_bytes(length)).filter(|length| *length <= MAX_HEADER_BYTES)? as usize];
    input.read_exact(&mut text).ok()?;
    Some((String::from_utf8_lossy(&text).replace(' ', "").replace('"', "'"), start.len() + length_bytes + text.len()))
}

/// The dictionary from the value of `key` on, if it has that key once.
fn field<'a>(dictionary: &'a str, key: &str) -> Option<&'a str> {
    let key = format!("'{key}':");
    Some(dictionary.split_once(&key)?.1).filter(|rest| !rest.contains(&key))
}

fn sizes(tuple: &str) -> Option<Vec<usize>> {
    let sizes = tuple.strip_prefix('(')?.split_once(')')?.0.split_terminator(',');
    // Python 2 wrote an `L` after each.
    sizes.map(|size| size.trim_end_matches('L').parse().ok()).collect()
}

fn write_row_major(bytes: &mut Vec<u8>, column_major: &[u8], shape: &[usize], width: usize) {
    let strides = shape.iter().scan(width, |stride, size| Some(std::mem::replace(stride, *stride * size)));
    let axes: Vec<(usize, usize)> = shape.iter().copied().zip(strides).filter(|(size, _)| *size > 1).collect();
    let (mut index, mut offset) = (vec![0; axes.len()], 0);
    while bytes.len() < column_major.len() {
        bytes.extend_from_slice(&column_major[offset..offset + width]);
        for (position, (size, stride)) in index.iter_mut().zip(&axes).rev() {
            (*position, offset) = (*position + 1, offset + stride);
            if *position < *size {
                break;
            }
            (*position, offset) = (0, offset - size * stride);
        }
    }
}

pub(super) fn write(output: &mut impl Write, tensor: &HostTensor) -> io::Result<()> {
    let code = code(tensor.dtype).expect("`check_save` refuses the dtype that NumPy lacks");
    let order = if tensor.dtype.bytes() == 1 { '|' } else { '<' };
    let sizes: String = tensor.shape.iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let prefix = MAGIC.len() + 4;
    let length = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    output.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(output, "{text:0$}", length - 1)?;
    output.write_all(tensor.data())
}
