//! Tensors as the host sees them: dense bytes that someone else may own.

use std::fmt;
use std::ops::{Deref, Range};
use std::rc::Rc;
use std::sync::Arc;

use half::{bf16, f16};
use tl_kernels::DType;

use super::{HostError, HostValue};

/// A range of bytes that keeps its owner alive. Cloning copies nothing.
#[derive(Clone)]
pub struct SharedBytes {
    owner: Rc<dyn AsRef<[u8]>>,
    range: Range<usize>,
    mapped: bool,
}

impl SharedBytes {
    /// All the bytes of `owner`, which must always give the same slice.
    pub fn new(owner: Rc<dyn AsRef<[u8]>>) -> Self {
        Self { range: 0..(*owner).as_ref().len(), owner, mapped: false }
    }

    /// As [`Self::new`], for a memory-mapped file.
    pub fn mapped(file: Rc<dyn AsRef<[u8]>>) -> Self {
        Self { mapped: true, ..Self::new(file) }
    }

    /// A part of these bytes, or `None` if `range` does not lie within them.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        self.get(range.clone())?;
        Some(Self { range: self.range.start + range.start..self.range.start + range.end, ..self.clone() })
    }

    /// Whether these are the bytes of a memory-mapped file, which take no memory of their own.
    pub fn is_mapped(&self) -> bool {
        self.mapped
    }
}

impl From<Vec<u8>> for SharedBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(Rc::new(bytes))
    }
}

impl Deref for SharedBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &(*self.owner).as_ref()[self.range.clone()]
    }
}

impl AsRef<[u8]> for SharedBytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for SharedBytes {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl fmt::Debug for SharedBytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.range.len())
    }
}

/// A dense, row-major, little-endian tensor. Its bytes may be unaligned, and may go on past its last element.
#[derive(Clone, Debug, PartialEq)]
pub struct HostTensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: SharedBytes,
}

impl HostTensor {
    /// A tensor as it is, or a number as a 0-d tensor that holds it exactly.
    pub fn of(value: &HostValue) -> Result<Self, HostError> {
        let dtype = match value {
            HostValue::Tensor(tensor) => return Ok(tensor.clone()),
            HostValue::Bool(_) => DType::Bool,
            HostValue::Int(_) => DType::I64,
            HostValue::Float(_) | HostValue::Str(_) | HostValue::Strings(_) => DType::F64,
        };
        Ok(Literal::from_numbers(dtype, Vec::new(), std::slice::from_ref(value))?.to_tensor())
    }

    pub fn of_ints(shape: Vec<usize>, ints: impl IntoIterator<Item = i64>) -> Self {
        Self { dtype: DType::I64, shape, bytes: Vec::from_iter(ints.into_iter().flat_map(i64::to_le_bytes)).into() }
    }

    /// The part at a valid position along the first dimension.
    pub fn row(&self, position: usize) -> Self {
        let length = self.data().len() / self.shape[0];
        let bytes = self.bytes.slice(position * length..(position + 1) * length).expect("the position is valid");
        Self { dtype: self.dtype, shape: self.shape[1..].to_vec(), bytes }
    }

    pub fn elements(&self) -> impl ExactSizeIterator<Item = HostValue> + '_ {
        (0..self.element_count()).map(|position| self.element(position))
    }

    /// The bytes of its elements and no more.
    pub fn data(&self) -> &[u8] {
        &self.bytes[..self.element_count() * self.dtype.bytes()]
    }

    /// An element's text, with the fewest digits that read back as itself.
    pub fn exact_text(&self, position: usize) -> String {
        match self.element(position) {
            HostValue::Float(value) if self.dtype != DType::F64 && value.is_finite() => format!("{:?}", value as f32),
            number => number.to_string(),
        }
    }

    pub fn element_count(&self) -> usize {
        // The other sizes of an empty tensor may be too large to multiply.
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    /// The element at a row-major position, as a number.
    pub fn element(&self, position: usize) -> HostValue {
        match self.dtype {
            DType::Bool => HostValue::Bool(self.bytes[position] != 0),
            DType::U8 => HostValue::Int(self.bytes[position].into()),
            DType::I8 => HostValue::Int(self.bytes[position].cast_signed().into()),
            DType::I16 => HostValue::Int(i16::from_le_bytes(self.raw(position)).into()),
            DType::I32 => HostValue::Int(i32::from_le_bytes(self.raw(position)).into()),
            DType::I64 => HostValue::Int(i64::from_le_bytes(self.raw(position))),
            DType::F16 => HostValue::Float(f16::from_le_bytes(self.raw(position)).into()),
            DType::BF16 => HostValue::Float(bf16::from_le_bytes(self.raw(position)).into()),
            DType::F32 => HostValue::Float(f32::from_le_bytes(self.raw(position)).into()),
            DType::F64 => HostValue::Float(f64::from_le_bytes(self.raw(position))),
        }
    }

    fn raw<const WIDTH: usize>(&self, position: usize) -> [u8; WIDTH] {
        self.bytes.as_chunks().0[position]
    }

    pub(crate) fn item(&self) -> Result<HostValue, HostError> {
        match self.element_count() {
            1 => Ok(self.element(0)),
            count => Err(HostError::new(format!("a tensor of {count} elements cannot be used as a number"))
                .with_help("pick one element with an index, or reduce it with `sum`, `any` or the like")),
        }
    }
}

/// A constant tensor in a plan, laid out as a [`HostTensor`] is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub bytes: Arc<[u8]>,
}

impl Literal {
    /// Converts `numbers`, in row-major order, as `torch.tensor` does: floats round or truncate, and a number that
    /// an integer dtype cannot hold is an error.
    pub fn from_numbers(dtype: DType, shape: Vec<usize>, numbers: &[HostValue]) -> Result<Self, HostError> {
        if shape.iter().product::<usize>() != numbers.len() {
            return Err(HostError::new(format!("{} numbers do not make a tensor of shape {shape:?}", numbers.len())));
        }
        let mut bytes = Vec::with_capacity(numbers.len() * dtype.bytes());
        for number in numbers {
            let bits = element_bits(dtype, number)
                .ok_or_else(|| HostError::new(format!("a tensor of dtype {dtype} cannot hold {number}")))?;
            bytes.extend_from_slice(&bits.to_le_bytes()[..dtype.bytes()]);
        }
        Ok(Self { dtype, shape, bytes: bytes.into() })
    }

    pub fn to_tensor(&self) -> HostTensor {
        let bytes = SharedBytes::new(Rc::new(self.bytes.clone()));
        HostTensor { dtype: self.dtype, shape: self.shape.clone(), bytes }
    }
}

/// `number` as an element of `dtype`, in the low bits.
pub fn element_bits(dtype: DType, number: &HostValue) -> Option<u64> {
    fn integer<T: TryFrom<i64>>(number: &HostValue) -> Option<u64> {
        let whole = number.as_int().or_else(|| super::truncated(number.as_float()?))?;
        T::try_from(whole).ok().map(|_| whole.cast_unsigned())
    }
    let float = number.as_float()?;
    match dtype {
        DType::Bool => Some((float != 0.0).into()),
        DType::U8 => integer::<u8>(number),
        DType::I8 => integer::<i8>(number),
        DType::I16 => integer::<i16>(number),
        DType::I32 => integer::<i32>(number),
        DType::I64 => integer::<i64>(number),
        // Through f32, as PyTorch and the kernels round.
        DType::F16 => Some(f16::from_f32(float as f32).to_bits().into()),
        DType::BF16 => Some(bf16::from_f32(float as f32).to_bits().into()),
        DType::F32 => Some((float as f32).to_bits().into()),
        DType::F64 => Some(float.to_bits()),
    }
}
