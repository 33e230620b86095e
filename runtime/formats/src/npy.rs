//! NumPy's arrays. One that is little-endian and row-major is read in place.

use std::io::{self, Read, Write};

use tl_kernels::DType;
use tl_runtime::files::{COMPLEX_PARTS, StoredType};
use tl_runtime::value::{HostError, HostTensor, SharedBytes};

use super::widen::Unsigned;
use super::{Item, Items, Source, element_count, unknown_dtype};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Far more than the header of any array of numbers needs.
const MAX_HEADER_BYTES: u32 = 1 << 16;
const ALIGNMENT: usize = 64;

/// NumPy's name for `dtype`, without the byte order.
fn code(dtype: DType) -> Option<String> {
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
    read_lazily(source, subject, &mut &bytes.clone()[..], bytes.len() as u64, move || Ok(bytes.clone()))
}

/// The parts of a complex array. `None` for any other file.
pub(super) fn read_complex(source: &Source) -> Result<Option<Items>, HostError> {
    let bytes = source.map()?;
    let Some((header, start)) = dictionary(&mut &bytes[..]).and_then(|(text, at)| Some((Header::parse(&text)?, at)))
    else {
        return Ok(None);
    };
    let dtype = match header.code() {
        "c8" => DType::F32,
        "c16" => DType::F64,
        _ => return Ok(None),
    };
    let (data, width) = (&bytes[start..], dtype.bytes());
    if element_count(&header.shape).map(|count| 2 * count * width) != Some(data.len()) {
        return Err(source.damaged(&format!("it is not as long as its shape {:?} needs", header.shape)));
    }
    let part = |(position, name): (usize, &str)| {
        let mut part = source.buffer(data.len() / 2)?;
        data.chunks_exact(width).skip(position).step_by(2).for_each(|element| part.extend_from_slice(element));
        let stored = StoredType { dtype, shape: header.shape.clone() };
        Ok((name.into(), Item::ready(stored, header.arranged(source, part.into(), width)?)))
    };
    COMPLEX_PARTS.into_iter().enumerate().map(part).collect::<Result<_, _>>().map(Some)
}

/// An array of `length` bytes, whose header is read from `input` now. `whole` gives all those bytes when it is used.
pub(super) fn read_lazily(
    source: &Source,
    subject: &str,
    input: &mut impl Read,
    length: u64,
    whole: impl Fn() -> Result<SharedBytes, HostError> + 'static,
) -> Result<Item, HostError> {
    let damaged = |fault: &str| source.damaged(&format!("{subject} {fault}"));
    let (text, data_start) = dictionary(input).ok_or_else(|| damaged("is cut short, or is not a NumPy array"))?;
    let header = Header::parse(&text).ok_or_else(|| damaged("has a wrong header"))?;
    let shape = header.shape.clone();
    let count = element_count(&shape).ok_or_else(|| damaged(&format!("has the impossible shape {shape:?}")))?;
    let unsigned = header.unsigned();
    let Some(dtype) = unsigned.map(Unsigned::loaded_as).or_else(|| header.dtype()) else {
        return Ok(Item::Unsupported { shape, error: header.refusal(source, subject) });
    };
    let width = unsigned.map_or(dtype.bytes(), Unsigned::bytes);
    let (needed, found) = ((count * width) as u64, length.saturating_sub(data_start as u64));
    if found != needed {
        let fault = if found < needed { "is cut short" } else { "is longer than its header says" };
        return Err(damaged(&format!("{fault}: its shape {shape:?} takes {needed} bytes, not {found}")));
    }
    let (source, subject) = (source.clone(), subject.to_owned());
    let elements = move || {
        let bytes = whole()?;
        let data = bytes.slice(data_start..bytes.len()).filter(|data| data.len() as u64 == needed);
        let data = data.ok_or_else(|| source.damaged(&format!("{subject} is not as long as it says")))?;
        let data = header.arranged(&source, data, width)?;
        match unsigned {
            Some(unsigned) => unsigned.widen(&source, &subject, data),
            None => Ok(data),
        }
    };
    Ok(Item::Tensor(StoredType { dtype, shape }, Box::new(elements)))
}

struct Header {
    /// The byte order and dtype, such as `<f4`, or `record` for a structured array.
    descriptor: String,
    shape: Vec<usize>,
    is_column_major: bool,
}

impl Header {
    fn parse(dictionary: &str) -> Option<Self> {
        let descriptor = field(dictionary, "descr")?.strip_prefix('\'').and_then(|rest| rest.split('\'').next());
        let order =
            field(dictionary, "fortran_order").filter(|rest| rest.starts_with("True") || rest.starts_with("False"));
        Some(Self {
            descriptor: descriptor.unwrap_or("record").to_owned(),
            shape: sizes(field(dictionary, "shape")?)?,
            is_column_major: order?.starts_with("True"),
        })
    }

    fn code(&self) -> &str {
        self.descriptor.strip_prefix(['<', '>', '|', '=']).unwrap_or(&self.descriptor)
    }

    fn dtype(&self) -> Option<DType> {
        DType::ALL.into_iter().find(|dtype| code(*dtype).is_some_and(|code| code == self.code()))
    }

    fn unsigned(&self) -> Option<Unsigned> {
        match self.code() {
            "u2" => Some(Unsigned::U16),
            "u4" => Some(Unsigned::U32),
            "u8" => Some(Unsigned::U64),
            _ => None,
        }
    }

    /// The error for a dtype that tl cannot load.
    fn refusal(&self, source: &Source, subject: &str) -> HostError {
        if !self.code().starts_with('O') {
            return unknown_dtype(source, subject, &format!("`{}`", self.descriptor));
        }
        let error = source.error(&format!("{subject} holds pickled objects, which only Python can read"));
        error.with_help("save an array of numbers: `np.save(path, np.stack(arrays))`")
    }

    /// The array's `data`, whose elements have `width` bytes, made little-endian and row-major.
    fn arranged(&self, source: &Source, data: SharedBytes, width: usize) -> Result<SharedBytes, HostError> {
        let is_big_endian = self.descriptor.starts_with('>');
        if !is_big_endian && !self.is_column_major {
            return Ok(data);
        }
        let mut bytes = source.buffer(data.len())?;
        if self.is_column_major {
            write_row_major(&mut bytes, &data, &self.shape, width);
        } else {
            bytes.extend_from_slice(&data);
        }
        if is_big_endian {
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
    write_header(output, &format!("{order}{code}"), &tensor.shape)?;
    output.write_all(tensor.data())
}

pub(super) fn write_complex(output: &mut impl Write, parts: [HostTensor; 2]) -> io::Result<()> {
    let width = parts[0].dtype.bytes();
    write_header(output, &format!("<c{}", 2 * width), &parts[0].shape)?;
    let [real, imaginary] = parts.each_ref().map(|part| part.data().chunks_exact(width));
    real.zip(imaginary).flat_map(<[_; 2]>::from).try_for_each(|element| output.write_all(element))
}

fn write_header(output: &mut impl Write, descriptor: &str, shape: &[usize]) -> io::Result<()> {
    let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let prefix = MAGIC.len() + 4;
    let length = (prefix + text.len() + 1).next_multiple_of(ALIGNMENT) - prefix;
    output.write_all(&[MAGIC, &[1, 0], &(length as u16).to_le_bytes()].concat())?;
    writeln!(output, "{text:0$}", length - 1)
}
