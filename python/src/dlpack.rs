//! Tensors cross by DLPack, where they are.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::c_void;
use std::ptr;
use std::rc::Rc;
use std::sync::{Arc, Mutex};

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned};
use dlpark::metadata::Dynamic;
use dlpark::python::consumer::stream;
use dlpark::python::{DlpackStream, ImportRequest, ImportedDlpack, StreamArg};
use dlpark::{Managed, ManagedTensorBase};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyBufferError, PyException};
use pyo3::prelude::*;
use tl_kernels::DType;
use tl_runtime::cuda::OtherStreams;
use tl_runtime::device::{Address, DeviceId};
use tl_runtime::value::{HostError, SharedBytes};
use tl_runtime::{Machine, RunError, Tensor};

use crate::error;
use crate::library::{Holds, Library};
use crate::shared::Loan;

fn data_type(dtype: DType) -> DLDataType {
    let code = match dtype {
        DType::Bool => DLDataTypeCode::BOOL,
        DType::U8 => DLDataTypeCode::UINT,
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => DLDataTypeCode::INT,
        DType::BF16 => DLDataTypeCode::BFLOAT,
        DType::F16 | DType::F32 | DType::F64 => DLDataTypeCode::FLOAT,
    };
    DLDataType::scalar(code, 8 * dtype.bytes() as u8)
}

/// An argument's memory, which its producer keeps allocated until this is dropped.
pub struct Import {
    _managed: ImportedDlpack,
    dtype: DType,
    device: DeviceId,
    shape: Vec<usize>,
    /// The bytes from its lowest element to its highest.
    start: Address,
    bytes: usize,
    /// The strides and the first element's position, unless it is dense.
    layout: Option<(Vec<i64>, usize)>,
    /// The CUDA stream after whose work it may be read.
    stream: usize,
}

/// Finds the stream that has an argument's last write. A producer either names it, or is asked to make the default
/// stream wait for it.
#[derive(Default)]
struct ProducersStream(Cell<usize>);

// SAFETY: the default stream always exists. A call waits for the stream that is noted before it reads the tensor.
unsafe impl DlpackStream for ProducersStream {
    fn as_python_arg(&self, _: Python<'_>, _: DLDevice) -> PyResult<StreamArg> {
        Ok(stream::cuda(ptr::null_mut()))
    }

    unsafe fn wait_for_producer(&self, _: DLDevice, producer: *mut c_void) -> PyResult<bool> {
        self.0.set(producer.expose_provenance());
        Ok(true)
    }
}

impl Import {
    pub fn new(object: &Bound<'_, PyAny>, library: &Library) -> PyResult<Self> {
        let py = object.py();
        let is_refusal = |failure: &PyErr| failure.is_instance_of::<PyException>(py);
        let taken = match (Self::take(object, library), &library.exportable) {
            (Err(failure), Some(exportable)) if is_refusal(&failure) => {
                exportable.bind(py).call1((object,)).and_then(|copy| Self::take(&copy, library))
            }
            (taken, _) => taken,
        };
        let refusal = |reason: &dyn std::fmt::Display| {
            // PyTorch's go on with a trace of its C++.
            let reason = reason.to_string().lines().next().unwrap_or_default().to_owned();
            let dtype = object.getattr("dtype").map(|dtype| format!(" of {dtype}")).unwrap_or_default();
            error(format!("a tensor{dtype} cannot be passed to tl: {reason}"))
        };
        let (managed, stream) =
            taken.map_err(|failure| if is_refusal(&failure) { refusal(failure.value(py)) } else { failure })?;
        Self::describe(managed, stream).map_err(|reason| refusal(&reason))
    }

    fn take(object: &Bound<'_, PyAny>, library: &Library) -> PyResult<(ImportedDlpack, usize)> {
        if let Some(to_capsule) = &library.to_capsule {
            let capsule = to_capsule.bind(object.py()).call1((object,))?;
            return Ok((ImportRequest::new(capsule.as_borrowed())?.import(None, None)?, 0));
        }
        let (request, stream) = (ImportRequest::new(object.as_borrowed())?, ProducersStream::default());
        let is_on_gpu = matches!(device_id(request.device()?), Some(DeviceId::Cuda(_)));
        Ok((request.import(is_on_gpu.then_some(&stream), None)?, stream.0.get()))
    }

    fn describe(managed: ImportedDlpack, stream: usize) -> Result<Self, String> {
        let tensor = managed.validate().map_err(|flaw| flaw.to_string())?;
        let dtype = DType::ALL.into_iter().find(|&dtype| data_type(dtype) == tensor.dtype());
        let dtype = dtype.ok_or_else(|| format!("its dtypes are {}", DType::ALL.map(DType::name).join(", ")))?;
        let device = device_id(tensor.device()).ok_or("it is neither on the CPU nor on an NVIDIA GPU")?;
        let shape = Vec::from_iter(tensor.shape().iter().map(|&size| size as usize));
        let first = (tensor.data_ptr().expose_provenance() as Address).wrapping_add(tensor.byte_offset());
        let (mut before, mut count, mut layout) = (0, tensor.num_elements(), None);
        if count > 0 && tensor.data_ptr().is_null() {
            return Err("it has no memory".into());
        }
        if device != DeviceId::Cpu && !first.is_multiple_of(dtype.bytes() as Address) {
            return Err("its address on the GPU is no multiple of an element's size".into());
        }
        if let Some(strides) = tensor.strides().filter(|strides| count > 0 && !is_dense(&shape, strides)) {
            (before, count) = reach(&shape, strides).ok_or("its strides are too large")?;
            layout = Some((strides.to_vec(), before));
        }
        let bytes = count.checked_mul(dtype.bytes()).filter(|&bytes| isize::try_from(bytes).is_ok());
        let bytes = bytes.ok_or("it is too large")?;
        let start = first.checked_sub((before * dtype.bytes()) as Address).ok_or("its strides are too large")?;
        Ok(Self { _managed: managed, dtype, device, shape, start, bytes, layout, stream })
    }

    /// Its tensor, once the producer has written it. `awaited` has the streams that have been waited for already.
    pub fn ready(
        self: &Arc<Self>,
        streams: &mut OtherStreams,
        awaited: &mut BTreeSet<(u32, usize)>,
    ) -> Result<Tensor, HostError> {
        if let DeviceId::Cuda(ordinal) = self.device
            && awaited.insert((ordinal, self.stream))
        {
            // SAFETY: it is the default stream, or the one that the producer has just named as its current one.
            unsafe { streams.wait_for(ordinal, self.stream) }.map_err(HostError::new)?;
        }
        let storage_shape = [self.bytes / self.dtype.bytes()];
        let shape = if self.layout.is_some() { &storage_shape } else { &self.shape[..] };
        let owner = Rc::new(Owner(self.clone()));
        let storage = match self.device {
            DeviceId::Cpu => Tensor::on_host(SharedBytes::new(owner), self.dtype, shape)?,
            // SAFETY: the producer vouches for the memory, which the owner keeps. It is aligned, and written.
            DeviceId::Cuda(ordinal) => unsafe {
                Tensor::on_gpu(ordinal, (self.start, self.bytes), owner, self.dtype, shape)?
            },
        };
        match &self.layout {
            Some((strides, offset)) => storage.as_strided(&self.shape, strides, *offset),
            None => Ok(storage),
        }
    }
}

/// The caller holds the import longer, so the producer's deleter runs with the GIL.
struct Owner(Arc<Import>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        match *self.0 {
            Import { bytes: 0, .. } => &[],
            // SAFETY: it is read only for a tensor on the CPU, whose elements lie in one allocation that the import keeps.
            Import { start, bytes, .. } => unsafe {
                std::slice::from_raw_parts(ptr::with_exposed_provenance(start as usize), bytes)
            },
        }
    }
}

fn device_id(device: DLDevice) -> Option<DeviceId> {
    match device.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => Some(DeviceId::Cpu),
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => device.device_id.try_into().ok().map(DeviceId::Cuda),
        _ => None,
    }
}

/// The stride of a size of 1 is never used, and libraries differ on it.
fn is_dense(shape: &[usize], strides: &[i64]) -> bool {
    let next =
        |dense: usize, (&size, &stride): (&usize, &i64)| (size == 1 || stride == dense as i64).then(|| dense * size);
    shape.iter().zip(strides).rev().try_fold(1, next).is_some()
}

/// How many elements lie before the first one, and how many from the lowest to the highest. No size is 0.
fn reach(shape: &[usize], strides: &[i64]) -> Option<(usize, usize)> {
    shape.iter().zip(strides).try_fold((0_usize, 1_usize), |(before, count), (&size, &stride)| {
        let distance = (size - 1).checked_mul(stride.unsigned_abs().try_into().ok()?)?;
        Some((if stride < 0 { before.checked_add(distance)? } else { before }, count.checked_add(distance)?))
    })
}

/// A result for a library's `from_dlpack`, which takes it once.
#[pyclass(frozen, module = "tl_lang._native")]
pub struct Export {
    memory: Mutex<Option<Box<dyn Send + Sync>>>,
    address: Address,
    dtype: DType,
    device: DLDevice,
    shape: Vec<i64>,
}

impl Export {
    /// PyTorch writes through DLPack's read-only flag, so the memory is always the receiver's alone.
    pub fn new(
        machine: &mut Machine,
        result: Tensor,
        holds: Holds,
        lend: impl FnOnce(Tensor) -> Loan,
    ) -> Result<Self, RunError> {
        let widens = result.dtype() == DType::BF16 && !holds.bf16;
        let tensor = machine.hand_over(result, widens || !holds.gpu)?;
        let shape = tensor.shape().iter().map(|&size| size as i64).collect();
        let device = match machine.holder_of(tensor.device()) {
            DeviceId::Cpu => DLDevice::CPU,
            DeviceId::Cuda(ordinal) => DLDevice::cuda(ordinal.cast_signed()),
        };
        let (address, dtype) = (tensor.address(), tensor.dtype());
        let (address, dtype, memory): (_, _, Box<dyn Send + Sync>) = if widens {
            let count = tensor.storage().shape()[0];
            // SAFETY: the tensor was handed over on the host, so these are its elements.
            let halves =
                unsafe { std::slice::from_raw_parts(ptr::with_exposed_provenance::<u16>(address as usize), count) };
            let mut floats = Vec::from_iter(halves.iter().map(|&half| u32::from(half) << 16));
            (floats.as_mut_ptr().expose_provenance() as Address, DType::F32, Box::new(floats))
        } else {
            (address, dtype, Box::new(lend(tensor)))
        };
        Ok(Self { memory: Mutex::new(Some(memory)), address, dtype, device, shape })
    }

    fn managed<M: ManagedTensorBase>(&self) -> PyResult<Managed<M>> {
        let memory = self.memory.lock().ok().and_then(|mut memory| memory.take());
        let memory = memory.ok_or_else(|| PyBufferError::new_err("this result has been taken already"))?;
        let described = Dynamic::compact(&self.shape[..]).initialize_as::<M>(Box::new(memory));
        let mut described = described.map_err(|flaw| PyBufferError::new_err(flaw.to_string()))?;
        described.set_data(ptr::with_exposed_provenance_mut(self.address as usize));
        described.set_dtype(data_type(self.dtype)).set_device(self.device);
        // SAFETY: the address has a dense tensor of this type, which `memory` keeps and nothing else refers to.
        Ok(unsafe { described.finish() })
    }
}

#[pymethods]
impl Export {
    /// All work on the result has ended, so no stream has to wait. It is as good as a copy.
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let _ = (stream, copy);
        if dl_device.is_some_and(|device| device != self.__dlpack_device__()) {
            return Err(PyBufferError::new_err("this result is on another device"));
        }
        match max_version {
            Some((1.., _)) => self.managed::<DLManagedTensorVersioned>()?.into_bound_py_any(py),
            _ => self.managed::<DLManagedTensor>()?.into_bound_py_any(py),
        }
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        self.device.into()
    }
}
