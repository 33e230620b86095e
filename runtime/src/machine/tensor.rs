//! The values that functions take and give.

use std::any::Any;
use std::rc::Rc;

use smallvec::{SmallVec, smallvec};
use tl_kernels::DType;

use crate::device::{Address, DeviceId};
use crate::memory::Buffer;
use crate::value::{Constant, HostError, HostTensor, SharedBytes};

#[derive(Clone)]
pub enum Value {
    /// A number or a string.
    Plain(Constant),
    Tensor(Tensor),
}

/// A strided view of memory that never changes. It keeps that memory alive, also after the machine that made it is
/// dropped, and every element that it shows lies within that memory. Cloning copies no elements.
#[derive(Clone)]
pub struct Tensor {
    pub(crate) buffer: Rc<Buffer>,
    dtype: DType,
    shape: SmallVec<[usize; 4]>,
    /// `None` if it is dense, row-major and at the start of its buffer.
    layout: Option<Layout>,
}

/// Both are counted in elements.
#[derive(Clone)]
struct Layout {
    strides: SmallVec<[i64; 4]>,
    offset: usize,
}

impl Tensor {
    /// A dense tensor that reads the host's `bytes` where they are.
    pub fn on_host(bytes: SharedBytes, dtype: DType, shape: &[usize]) -> Result<Self, HostError> {
        Self::dense(Buffer::of_host_bytes(bytes), dtype, shape)
    }

    /// A dense tensor that reads a GPU's memory where it is.
    ///
    /// # Safety
    /// So many `bytes` at `address` are memory of that GPU, as the machines that get the tensor have opened it. The
    /// address is aligned for the dtype. Every write to the memory has ended, and it stays allocated and unchanged for
    /// as long as `owner` lives.
    pub unsafe fn on_gpu(
        ordinal: u32,
        (address, bytes): (Address, usize),
        owner: Rc<dyn Any>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self, HostError> {
        // SAFETY: as the caller promises.
        Self::dense(unsafe { Buffer::of_gpu_memory(DeviceId::Cuda(ordinal), address, bytes, owner) }, dtype, shape)
    }

    pub(crate) fn dense(buffer: Rc<Buffer>, dtype: DType, shape: &[usize]) -> Result<Self, HostError> {
        let bytes = if shape.contains(&0) {
            Some(0)
        } else {
            shape.iter().try_fold(dtype.bytes(), |bytes, &size| bytes.checked_mul(size))
        };
        if bytes.is_none_or(|bytes| bytes > buffer.bytes) || !has_valid_sizes(shape) {
            return Err(HostError::new(format!(
                "{} bytes do not hold a tensor of type {dtype}{shape:?}",
                buffer.bytes
            )));
        }
        // Copies move whole buffers, so a buffer has no bytes but its tensor's.
        let part = bytes.filter(|&bytes| bytes < buffer.bytes).and_then(|bytes| buffer.part(0..bytes));
        Ok(Self { buffer: part.unwrap_or(buffer), dtype, shape: shape.into(), layout: None })
    }

    /// Another view of its [storage](Self::storage), as PyTorch's `as_strided` gives. Strides may be zero or negative.
    pub fn as_strided(&self, shape: &[usize], strides: &[i64], offset: usize) -> Result<Self, HostError> {
        let reach = |limit: fn(i128, i128) -> i128| {
            let distances = shape.iter().zip(strides).map(|(&size, &stride)| (size as i128 - 1) * i128::from(stride));
            distances.fold(offset as i128, |position, distance| position.saturating_add(limit(distance, 0)))
        };
        let is_inside = || shape.contains(&0) || reach(i128::min) >= 0 && reach(i128::max) < self.capacity() as i128;
        if shape.len() != strides.len() || !has_valid_sizes(shape) || offset > self.capacity() || !is_inside() {
            let view = format!("the shape {shape:?}, the strides {strides:?} and the offset {offset}");
            return Err(HostError::new(format!("{view} do not fit a storage of {} elements", self.capacity())));
        }
        let layout = Some(Layout { strides: strides.into(), offset });
        Ok(Self { buffer: self.buffer.clone(), dtype: self.dtype, shape: shape.into(), layout })
    }

    /// All the elements of its memory, as a dense 1-d tensor.
    pub fn storage(&self) -> Self {
        Self { buffer: self.buffer.clone(), dtype: self.dtype, shape: smallvec![self.capacity()], layout: None }
    }

    fn capacity(&self) -> usize {
        self.buffer.bytes / self.dtype.bytes()
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    pub fn device(&self) -> DeviceId {
        self.buffer.device()
    }

    /// Where its storage starts.
    pub fn address(&self) -> Address {
        self.buffer.address()
    }

    /// Whether it has no strides of its own. Every result of a call is dense.
    pub fn is_dense(&self) -> bool {
        self.layout.is_none()
    }

    /// The position of its first element in its storage.
    pub fn offset(&self) -> usize {
        self.layout.as_ref().map_or(0, |layout| layout.offset)
    }

    /// The distance in elements between neighbours along a dimension.
    pub fn stride(&self, dimension: usize) -> i64 {
        match &self.layout {
            Some(layout) => layout.strides[dimension],
            // Only an empty tensor's product can overflow, and its strides are never used.
            None => self.shape[dimension + 1..].iter().fold(1_i64, |stride, &size| stride.saturating_mul(size as i64)),
        }
    }

    /// Its elements where they are, if it is dense and on the CPU.
    pub fn as_host_tensor(&self) -> Option<HostTensor> {
        let is_readable = self.is_dense() && self.device() == DeviceId::Cpu;
        is_readable.then(|| HostTensor { dtype: self.dtype, shape: self.shape.to_vec(), bytes: self.buffer.contents() })
    }
}

/// Sizes become ints of the program's.
fn has_valid_sizes(shape: &[usize]) -> bool {
    shape.iter().all(|&size| i64::try_from(size).is_ok())
}
