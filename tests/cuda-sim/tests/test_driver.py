"""Scheduling, settings, counts and images. Each scenario makes its own assertions, in a process of its own."""

import json
import os

import numpy as np
import pytest
from client import (
    Array,
    check,
    compile_file,
    cu,
    cubin,
    kernel,
    launch,
    new_stream,
    pinned,
    record,
    use_gpu,
)

Status = cu.CUresult
PASSED = (0, "")


def download(array, stream):
    host = pinned(array.like.size)
    host[:] = 0
    check(cu.cuMemcpyDtoHAsync(host.ctypes.data, array.address, host.nbytes, stream))
    return host


def run_late():
    use_gpu()
    stream, data = new_stream(), Array.of(np.ones(8, "f4"))
    first, event, second = download(data, stream), record(stream), download(data, stream)
    assert cu.cuEventQuery(event) == (Status.CUDA_ERROR_NOT_READY,)
    assert not first.any()
    check(cu.cuEventQuery(event))
    assert first.all() and not second.any()
    while cu.cuStreamQuery(stream) == (Status.CUDA_ERROR_NOT_READY,):
        pass
    assert second.all()
    assert check(cu.cuEventElapsedTime(event, record(stream))) > 0


def test_work_runs_late_but_polling_ends(isolated):
    assert isolated(run_late) == PASSED


def note_what_ran_early(path):
    use_gpu()
    data = Array.of(np.ones(1, "f4"))
    hosts = [download(data, new_stream()) for _ in range(8)]
    path.write_text(str([host[0] for host in hosts]))


def test_a_seed_fixes_the_random_order(isolated, tmp_path):
    orders = []
    for seed in (1, 1, 2, 3, 4):
        assert isolated(note_what_ran_early, tmp_path / "order", schedule=f"random:{seed}") == PASSED
        orders.append((tmp_path / "order").read_text())
    assert orders[0] == orders[1] and len(set(orders)) > 1


def note_the_first_block(path):
    use_gpu()
    values = Array(3, np.int32)
    launch(kernel("mistakes.cu", "hand_over"), 2, 1, values, Array.of(np.uint32(0)), 3)
    with path.open("a") as file:
        file.write(str(values.get()[2]))


def test_any_block_may_run_first(isolated, tmp_path):
    for seed in range(6):
        assert isolated(note_the_first_block, tmp_path / "firsts", schedule=f"random:{seed}") == PASSED
    assert set((tmp_path / "firsts").read_text()) == {"0", "1"}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_fresh_memory_is_poisoned(gpu, dtype):
    assert np.isnan(Array(9, dtype).get()).all() and np.isnan(pinned(9, dtype)).all()


def move_data_about():
    first = use_gpu(0)
    stream, data, out, staging = new_stream(), Array(1024), Array(128), pinned(1024)
    staging[:] = np.arange(1024)
    check(cu.cuMemcpyHtoDAsync(data.address, staging.ctypes.data, 4096, stream))
    check(cu.cuMemsetD32Async(data.address, 0x3F800000, 1, stream))
    launch(kernel("mistakes.cu", "gather"), 2, 64, out, data, 8, stream=stream)
    done = record(stream)
    second = use_gpu(1)
    stream, near, far = new_stream(), Array(128), Array(128)
    check(cu.cuStreamWaitEvent(stream, done, 0))
    check(cu.cuMemcpyPeerAsync(near.address, second, out.address, first, 512, stream))
    check(cu.cuMemcpyDtoDAsync(far.address, near.address, 512, stream))
    assert far.get().tolist() == [1, *range(8, 1024, 8)]


def test_counts(isolated, tmp_path):
    assert isolated(move_data_about, counts=tmp_path / "counts.json") == PASSED
    counts = json.loads((tmp_path / "counts.json").read_text())
    none, page, part = ({"count": int(size > 0), "bytes": size} for size in (0, 4096, 512))
    traffic = {"launches": 1, "sectors_read": 128, "sectors_written": 16, "global_loads": 4}
    traffic |= {"shared_accesses": 0, "bank_conflicts": 0}
    traffic |= {"multiply_adds": {"cublas": 0, "tensor_cores": 0, "scalar": 0}}
    assert counts.pop("calls") > 20
    assert counts == traffic | {
        "kernels": {"gather": traffic},
        "host_to_device": page | {"pinned": page, "pageable": none},
        "device_to_host": part | {"pinned": none, "pageable": part},
        "device_to_device": part,
        "peer": part,
        "memsets": {"count": 1, "bytes": 4},
        "allocations": {"count": 4, "bytes": 4096 + 3 * 512},
        "pinned_allocations": page,
        "peak_device_bytes": 4096 + 512,
        "host_waits": 2,
        "module_loads": 1,
        "gemms": 0,
    }


def opt_into_shared_memory(kibibytes, reserved, multiprocessors):
    use_gpu()
    names = ["MAX_SHARED_MEMORY_PER_" + end for end in ("BLOCK", "BLOCK_OPTIN", "MULTIPROCESSOR")]
    names += ["RESERVED_SHARED_MEMORY_PER_BLOCK", "MULTIPROCESSOR_COUNT"]
    values = [check(cu.cuDeviceGetAttribute(cu.CUdevice_attribute[f"CU_DEVICE_ATTRIBUTE_{name}"], 0)) for name in names]
    most = kibibytes << 10
    assert values == [48 << 10, most, most + reserved, reserved, multiprocessors]
    ptx = compile_file("costs.cu", "-arch=compute_75")[1].encode() + b"\0"
    function = check(cu.cuModuleGetFunction(check(cu.cuModuleLoadData(ptx)), b"store_4"))
    limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    assert cu.cuFuncSetAttribute(function, limit, most + 1) == (Status.CUDA_ERROR_INVALID_VALUE,)
    check(cu.cuFuncSetAttribute(function, limit, most))
    launch(function, 1, 1, Array.of(np.int32(most // 4 - 1)), 1, shared=most)


@pytest.mark.parametrize(
    ("architecture", "kibibytes", "multiprocessors"),
    [(75, 64, 40), (80, 163, 108), (86, 99, 82), (89, 99, 128), (90, 227, 132), (100, 227, 148), (120, 99, 170)],
)
def test_each_architectures_shared_memory(isolated, architecture, kibibytes, multiprocessors):
    reserved = 0 if architecture == 75 else 1024
    assert isolated(opt_into_shared_memory, kibibytes, reserved, multiprocessors, arch=architecture) == PASSED


def overlap_then_wait():
    use_gpu()
    copies, compute, data, host = new_stream(), new_stream(), [Array(64), Array(64)], pinned(64)
    check(cu.cuMemcpyHtoDAsync(data[0].address, host.ctypes.data, 256, copies))
    check(cu.cuStreamWaitEvent(compute, record(copies), 0))
    launch(kernel("mistakes.cu", "bounded"), 1, 64, data[0], stream=compute)
    check(cu.cuMemcpyHtoDAsync(data[1].address, host.ctypes.data, 256, copies))
    check(cu.cuEventSynchronize(record(compute)))
    check(cu.cuMemsetD32Async(data[0].address, 0, 1, copies))
    pageable = np.empty(2, "f4")
    check(cu.cuMemcpyDtoHAsync(pageable.ctypes.data, data[1].address, 8, copies))
    check(cu.cuMemsetD32Async(Array(1).address, 0, 1, compute))
    while cu.cuStreamQuery(compute) == (Status.CUDA_ERROR_NOT_READY,):
        pass


@pytest.mark.parametrize("schedule", ["latest", "random:1"])
def test_the_record_has_the_order_that_was_asked_for(isolated, tmp_path, schedule):
    assert isolated(overlap_then_wait, record=tmp_path / "record.json", schedule=schedule) == PASSED
    copies, compute = {"gpu": 0, "stream": 2}, {"gpu": 0, "stream": 3}
    assert json.loads((tmp_path / "record.json").read_text()) == [
        {"kind": "upload", "bytes": 256, **copies, "place": 1, "after": []},
        {"kind": "kernel", "name": "bounded", **compute, "place": 1, "after": [0, 0, 1]},
        {"kind": "upload", "bytes": 256, **copies, "place": 2, "after": [0, 0, 1]},
        {"kind": "wait", "call": "cuEventSynchronize", "on": "event", "stream": 3, "after": [0, 0, 1, 1]},
        {"kind": "memset", "bytes": 4, **copies, "place": 3, "after": [0, 0, 2, 1]},
        {"kind": "download", "bytes": 8, **copies, "place": 4, "after": [0, 0, 3, 1]},
        {"kind": "wait", "call": "cuMemcpyDtoHAsync", "on": "stream", "stream": 2, "after": [0, 0, 4, 1]},
        {"kind": "memset", "bytes": 4, **compute, "place": 2, "after": [0, 0, 4, 1]},
        {"kind": "query", "call": "cuStreamQuery", "on": "stream", "stream": 3, "after": [0, 0, 4, 2]},
    ]


def stack_contexts():
    first, second = int(use_gpu(0)), int(use_gpu(1))
    check(cu.cuCtxPushCurrent(cu.CUcontext(first)))
    assert int(check(cu.cuCtxGetCurrent())) == first
    assert [int(check(cu.cuCtxPopCurrent())) for _ in range(2)] == [first, second]
    assert int(check(cu.cuCtxGetCurrent())) == 0


def test_setting_a_context_replaces_the_top_of_the_stack(isolated):
    assert isolated(stack_contexts) == PASSED


def enable_peer_access(can, expected):
    second, _ = use_gpu(1), use_gpu(0)
    assert [check(cu.cuDeviceCanAccessPeer(0, peer)) for peer in (0, 1)] == [0, can]
    assert [cu.cuCtxEnablePeerAccess(second, 0)[0] for _ in range(2)] == expected


def test_peer_access(isolated):
    assert isolated(enable_peer_access, 1, [0, 704]) == PASSED
    assert isolated(enable_peer_access, 0, [217, 217], peer=0) == PASSED
    assert isolated(move_data_about, peer=0) == PASSED


def pin_too_much():
    use_gpu()
    address = check(cu.cuMemHostAlloc(3072, 0))
    assert cu.cuMemHostAlloc(1025, 0)[0] == Status.CUDA_ERROR_OUT_OF_MEMORY
    check(cu.cuMemFreeHost(address))
    check(cu.cuMemHostAlloc(4096, 0))


def test_pinned_memory_runs_out(isolated):
    assert isolated(pin_too_much, pinned="4K") == PASSED


def allocate_pages():
    use_gpu()
    check(cu.cuMemAlloc(1 << 20))
    check(cu.cuMemAlloc((1 << 20) + 1))
    assert check(cu.cuMemGetInfo())[0] == 3 << 20
    assert cu.cuMemAlloc(3 << 20)[0] == Status.CUDA_ERROR_OUT_OF_MEMORY


def test_large_allocations_take_whole_pages(isolated):
    assert isolated(allocate_pages, memory="6M") == PASSED


def use_a_small_machine():
    use_gpu(2)
    assert check(cu.cuDeviceGetCount()) == 3
    assert cu.cuDeviceGet(3)[0] == Status.CUDA_ERROR_INVALID_DEVICE
    assert check(cu.cuDriverGetVersion()) == 12040
    assert check(cu.cuDeviceGetName(100, 0)).startswith(b"Simulated GPU (sm_86)\0")
    assert check(cu.cuDeviceGetAttribute(cu.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0)) == 6
    address = check(cu.cuMemAlloc(3072))
    assert check(cu.cuMemGetInfo()) == [1024, 4096]
    assert cu.cuMemAlloc(1025)[0] == Status.CUDA_ERROR_OUT_OF_MEMORY
    check(cu.cuMemFree(address))
    check(cu.cuMemAlloc(4096))


def find_no_device():
    assert cu.cuInit(0) == (Status.CUDA_ERROR_NO_DEVICE,)
    assert check(cu.cuGetErrorString(Status.CUDA_ERROR_NO_DEVICE)) == b"no CUDA-capable device is detected"


def test_settings(isolated):
    assert isolated(use_a_small_machine, gpus=3, memory="4K", arch="sm_86", driver=12040) == PASSED
    assert isolated(find_no_device, gpus=0) == PASSED
    status, message = isolated(use_gpu, memory="lots")
    assert status == 70 and "CUDA_SIM_MEMORY is `lots`" in message


def allocate_thrice(expected):
    use_gpu()
    assert [cu.cuMemAlloc(4)[0] for _ in range(3)] == expected


@pytest.mark.parametrize(
    ("failure", "expected"),
    [("cuMemAlloc", [2, 0, 0]), ("cuMemAlloc_v2:3", [0, 0, 2]), ("5=999", [0, 999, 0]), ("5=700", [0, 700, 700])],
)
def test_injected_failure(isolated, failure, expected):
    assert isolated(allocate_thrice, expected, fail=failure) == PASSED


def clean_up_after_a_failed_wait():
    use_gpu()
    stream, data = new_stream(), Array(8)
    download(data, stream)
    assert cu.cuStreamSynchronize(stream) == (Status.CUDA_ERROR_UNKNOWN,)
    check(cu.cuMemFree(data.address))


def test_a_failed_wait_still_ends_the_work(isolated):
    assert isolated(clean_up_after_a_failed_wait, fail="cuStreamSynchronize") == PASSED


def load(image, expected):
    use_gpu()
    assert cu.cuModuleLoadData(image)[0] == expected


def test_images_that_a_driver_refuses(isolated):
    image = cubin("mistakes.cu")
    assert isolated(load, image, Status.CUDA_ERROR_NO_BINARY_FOR_GPU, arch="sm_100") == PASSED
    assert isolated(load, image, Status.CUDA_ERROR_INVALID_IMAGE, driver=11080) == PASSED
    assert isolated(load, b"not an image\0", Status.CUDA_ERROR_INVALID_IMAGE) == PASSED
    status, message = isolated(load, image.replace(b".nv_debug_ptx_txt", b".nv_debug_ptx_off"), None)
    assert status == 70 and "compile with -lineinfo" in message


def test_machine_code_serves_its_generation_except_on_tegra(isolated):
    desktop, tegra = cubin("mistakes.cu", "sm_80"), cubin("mistakes.cu", "sm_87")
    assert isolated(load, desktop, Status.CUDA_SUCCESS, arch="sm_89") == PASSED
    assert isolated(load, desktop, Status.CUDA_ERROR_NO_BINARY_FOR_GPU, arch="sm_87") == PASSED
    assert isolated(load, tegra, Status.CUDA_ERROR_NO_BINARY_FOR_GPU, arch="sm_89") == PASSED


def test_the_driver_matches_nvrtc(gpu):
    assert os.environ["TL_NVRTC"].endswith(f"libnvrtc.so.{check(cu.cuDriverGetVersion()) // 1000}")
