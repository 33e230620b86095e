"""A small array library for the GPU, which like PyTorch queues its work on a stream of its own and never waits.

It also calls a tensor's deleter as soon as Python drops it, whatever is still queued. The simulator ends the process if
two jobs on the same bytes are not ordered.
"""

import ctypes
from ctypes import POINTER, byref, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p, py_object

import numpy as np
from cuda.bindings import driver as cu

CPU, CUDA = 1, 2
VERSIONED, USED, EXCHANGE = b"dltensor_versioned", b"used_dltensor_versioned", b"dlpack_exchange_api"
python = ctypes.pythonapi
python.PyCapsule_New.restype, python.PyCapsule_GetPointer.restype = py_object, c_void_p


class Managed(ctypes.Structure):
    """A `DLManagedTensorVersioned`."""

    _fields_ = (
        *[("major", c_uint32), ("minor", c_uint32), ("context", c_void_p), ("deleter", c_void_p), ("flags", c_uint64)],
        *[("data", c_uint64), ("device_type", c_int32), ("gpu", c_int32), ("ndim", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", POINTER(c_int64)), ("strides", POINTER(c_int64)), ("offset", c_uint64)],
    )


def check(result):
    status, *values = result
    assert status == cu.CUresult.CUDA_SUCCESS, status
    return values[0] if values else None


check(cu.cuInit(0))
CONTEXTS = [check(cu.cuDevicePrimaryCtxRetain(gpu)) for gpu in range(2)]


class on:
    """Makes a GPU's context current for a while."""

    def __init__(self, gpu):
        self.gpu = gpu

    def __enter__(self):
        check(cu.cuCtxPushCurrent(CONTEXTS[self.gpu]))

    def __exit__(self, *_):
        check(cu.cuCtxPopCurrent())


def new_stream(gpu):
    with on(gpu):
        return int(check(cu.cuStreamCreate(cu.CUstream_flags.CU_STREAM_NON_BLOCKING)))


STREAMS = [new_stream(gpu) for gpu in range(2)]


def pinned(count):
    address = check(cu.cuMemHostAlloc(4 * count + 4, cu.CU_MEMHOSTALLOC_PORTABLE))
    return np.frombuffer((ctypes.c_float * count).from_address(address), np.float32)


class Array:
    """Of f32. Its own memory is never freed."""

    def __init__(self, gpu, address, shape, strides, release=None):
        self.gpu, self.address, self.shape, self.release = gpu, address, tuple(shape), release
        self.sizes = [(c_int64 * len(shape))(*numbers) for numbers in (shape, strides)]
        self.managed = Managed(1, 2, None, None, 0, address, CUDA, gpu, len(shape), 2, 32, 1, *self.sizes, 0)

    @classmethod
    def upload(cls, values, view=lambda x: x, gpu=0):
        """The view of a copy that has only been queued."""
        with on(gpu):
            source, address = pinned(values.size), int(check(cu.cuMemAlloc(4 * values.size + 4)))
            source[:] = values.flat
            check(cu.cuMemcpyHtoDAsync(address, source.ctypes.data, source.nbytes, STREAMS[gpu]))
        part = view(source.reshape(values.shape))
        start = address + part.ctypes.data - source.ctypes.data
        return cls(gpu, start, part.shape, [stride // 4 for stride in part.strides])

    def download(self):
        """Queues a copy of a dense array, and gives a function that waits for it."""
        gpu, shape = self.gpu, self.shape
        with on(gpu):
            target = pinned(int(np.prod(shape)))
            check(cu.cuMemcpyDtoHAsync(target.ctypes.data, self.address, target.nbytes, STREAMS[gpu]))

        def wait():
            with on(gpu):
                check(cu.cuStreamSynchronize(STREAMS[gpu]))
            return target.reshape(shape)

        return wait

    def clear(self):
        with on(self.gpu):
            zeros = np.zeros(self.shape, np.float32)
            check(cu.cuMemcpyHtoDAsync(self.address, zeros.ctypes.data, zeros.nbytes, STREAMS[self.gpu]))

    def __dlpack_device__(self):
        return CUDA, self.gpu

    def __dlpack__(self, *, stream=None, max_version=None):
        assert max_version[0] == 1 and stream not in (0, -1)
        with on(self.gpu):
            event = check(cu.cuEventCreate(0))
            check(cu.cuEventRecord(event, STREAMS[self.gpu]))
            check(cu.cuStreamWaitEvent(stream or 1, event, 0))
        return python.PyCapsule_New(byref(self.managed), VERSIONED, None)

    def __del__(self):
        if self.release:
            self.release()


@ctypes.PYFUNCTYPE(c_int, py_object, POINTER(c_void_p))
def export_without_waiting(array, out):
    out[0] = ctypes.addressof(array.managed)
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int32, c_int32, POINTER(c_void_p))
def current_stream(_, gpu, out):
    out[0] = STREAMS[gpu]
    return 0


# The version 1.3, no earlier table, and five functions. Those that a consumer does not need are never called.
EXPORT, STREAM = (ctypes.cast(function, c_void_p).value for function in (export_without_waiting, current_stream))
TABLE = (c_uint64 * 7)(3 << 32 | 1, 0, EXPORT, EXPORT, EXPORT, 0, STREAM)


class NamingArray(Array):
    """It names its stream through DLPack's C exchange API, as PyTorch does, and leaves the waiting to the consumer."""

    __dlpack_c_exchange_api__ = python.PyCapsule_New(TABLE, EXCHANGE, None)
    __dlpack__ = NotImplemented


def from_dlpack(result):
    device_type, gpu = result.__dlpack_device__()
    if device_type == CPU:
        return np.from_dlpack(result)
    capsule = py_object(result.__dlpack__(stream=STREAMS[gpu], max_version=(1, 0)))
    managed = Managed.from_address(python.PyCapsule_GetPointer(capsule, VERSIONED))
    python.PyCapsule_SetName(capsule, USED)
    assert (managed.code, managed.bits, managed.flags) == (2, 32, 0)
    deleter, address = ctypes.CFUNCTYPE(None, c_void_p)(managed.deleter), ctypes.addressof(managed)
    shape, strides = managed.shape[: managed.ndim], managed.strides[: managed.ndim]
    return Array(gpu, managed.data + managed.offset, shape, strides, lambda: deleter(address))
