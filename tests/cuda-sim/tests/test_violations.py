"""Each scenario is run right, when it must pass in silence, and wrong, when it must end the process with a message."""

import re
import threading

import numpy as np
import pytest
from client import (
    Array,
    Blas,
    check,
    compile_file,
    cu,
    kernel,
    launch,
    module,
    new_stream,
    pinned,
    record,
    use_gpu,
)

ONE = np.float32(1)
NULL = np.uint64(0)
SCENARIOS = {}
ORDERING = []


def caught(message, ordering=False):
    def register(scenario):
        SCENARIOS[scenario.__name__] = (scenario, message)
        if ordering:
            ORDERING.append(scenario.__name__)

    return register


def run(name, *arguments, **options):
    launch(kernel("mistakes.cu", name), *arguments, **options)


def upload(array, host, stream):
    check(cu.cuMemcpyHtoDAsync(array.address, host.ctypes.data, host.nbytes, stream))


def square(blas, matrix, out, **options):
    blas.multiply((8, 8, 8), (matrix, 8, 0), (matrix, 8, 0), (out, 8, 0), **options)


@caught(r"(?s)missing wait.*0x[0-9a-f]+(?=.*kernel gather \(job 1 of stream 3)(?=.*an upload)", ordering=True)
def kernel_before_upload(wrong):
    copies, compute, data = new_stream(), new_stream(), Array(64)
    upload(data, pinned(64), copies)
    if not wrong:
        check(cu.cuStreamWaitEvent(compute, record(copies), 0))
    run("gather", 1, 64, Array(64), data, 1, stream=compute)


@caught("missing wait", ordering=True)
def wait_before_the_record(wrong):
    first, second, data, event = new_stream(), new_stream(), Array(64), check(cu.cuEventCreate(0))
    run("gather", 1, 64, Array(64), data, 1, stream=first)
    steps = [lambda: cu.cuEventRecord(event, first), lambda: cu.cuStreamWaitEvent(second, event, 0)]
    for step in reversed(steps) if wrong else steps:
        check(step())
    upload(data, pinned(64), second)


@caught("missing wait", ordering=True)
def host_wait_that_comes_too_late(wrong):
    first, second, data = new_stream(), new_stream(), Array(64)
    run("fill", 1, 64, data, ONE, 0, 1, stream=first)
    if not wrong:
        check(cu.cuStreamSynchronize(first))
    run("gather", 1, 64, Array(64), data, 1, stream=second)
    check(cu.cuStreamSynchronize(first))


@caught("missing wait.*offset 8 ", ordering=True)
def interleaved_writes(wrong):
    data = Array(130)
    run("fill", 1, 64, data, ONE, 0, 2, stream=new_stream())
    run("fill", 1, 64, data, ONE, 2 if wrong else 1, 2, stream=new_stream())


@caught("missing wait", ordering=True)
def default_stream_orders_only_blocking_streams(wrong):
    data = Array(64)
    check(cu.cuMemsetD32Async(data.address, 0, 64, 0))
    run("fill", 1, 64, data, ONE, 0, 1, stream=new_stream() if wrong else check(cu.cuStreamCreate(0)))


@caught("(?s)missing wait.*cuBLAS", ordering=True)
def product_before_upload(wrong):
    copies, data = new_stream(), Array(64)
    upload(data, pinned(64), copies)
    square(Blas(new_stream() if wrong else copies), data, Array(64))


@caught("(?s)pinned buffer reused too early.*an upload of 256 bytes", ordering=True)
def staging_buffer(wrong):
    stream, staging = new_stream(), pinned(64)
    for value in range(3):
        staging[5] = value
        upload(Array(64), staging, stream)
        if not wrong:
            check(cu.cuEventSynchronize(record(stream)))


@caught("pinned buffer reused too early", ordering=True)
def staging_buffer_that_a_download_refills(wrong):
    stream, staging, data = new_stream(), pinned(64), Array.of(np.ones(64, "f4"))
    check(cu.cuMemcpyDtoHAsync(staging.ctypes.data, data.address, 256, stream))
    upload(Array(64), staging, stream)
    if wrong:
        staging[0] = 2


@caught("use after free", ordering=True)
def free_without_a_wait(wrong):
    stream, data = new_stream(), Array(64)
    run("fill", 1, 64, data, ONE, 0, 1, stream=stream)
    if not wrong:
        check(cu.cuStreamSynchronize(stream))
    cu.cuMemFree(data.address)


@caught("use after free", ordering=True)
def staging_buffer_freed_early(wrong):
    stream, staging = new_stream(), pinned(64)
    upload(Array(64), staging, stream)
    if not wrong:
        check(cu.cuStreamSynchronize(stream))
    cu.cuMemFreeHost(staging.ctypes.data)


@caught("(?s)use after free.*kernel fill")
def stale_pointer(wrong):
    stale = Array(64)
    check(cu.cuMemFree(stale.address))
    fresh = Array(64)
    run("fill", 1, 64, stale if wrong else fresh, ONE, 0, 1)


@caught("(?s)missing barrier.*shared variable.*kernel trade_shared")
def barrier_between_warps(wrong):
    run("trade_shared", 1, 64, Array(64), 32, 1 if wrong else 2)


@caught("missing barrier")
def barrier_within_a_warp(wrong):
    run("trade_shared", 1, 32, Array(32), 1, 0 if wrong else 1)


@caught("missing barrier")
def barrier_for_global_memory(wrong):
    run("trade_global", 1, 64, Array(64), Array(64), 32, 0 if wrong else 2)


@caught("missing barrier: thread 31 writes")
def barrier_before_overwriting(wrong):
    run("reuse_cell", 1, 32, Array(32), int(not wrong))


@caught("(?s)race between blocks.*reads.*kernel shift_in_place")
def read_then_write_by_another_block(wrong):
    run("shift_in_place", 4, 1, Array(5), int(wrong))


@caught("race between blocks")
def two_blocks_write_one_byte(wrong):
    run("number_blocks", 4, 1, Array(4, np.int8), int(not wrong))


@caught("race between blocks", ordering=True)
def no_fence_before_the_atomic(wrong):
    run("hand_over", 2, 1, Array(3), Array.of(np.uint32(0)), 2 if wrong else 3)


@caught("race between blocks", ordering=True)
def no_fence_after_the_atomic(wrong):
    run("hand_over", 2, 1, Array(3), Array.of(np.uint32(0)), 1 if wrong else 3)


@caught("(?s)missing barrier: thread 32 reads with a volatile load offset 0, which thread 0 writes.*shared variable")
def volatile_load_after_a_plain_store(wrong):
    run("watch", 1, 96, Array(1), NULL, 0, int(wrong))


@caught("missing barrier: thread 64 writes offset 0, which thread 32 reads with a volatile load")
def plain_store_after_a_volatile_load(wrong):
    run("watch", 1, 96, Array(1), Array(1), 64, int(wrong))


@caught("race between blocks.*volatile load", ordering=True)
def volatile_load_by_another_block(wrong):
    run("watch", 2, 32, Array(1), Array(1), 0, int(wrong))


@caught("(?s)missing wait.*volatile load", ordering=True)
def volatile_load_in_another_stream(wrong):
    cell = Array(1)
    run("watch", 1, 1, Array(1), cell, 0, int(wrong), stream=new_stream())
    run("watch", 1, 64, Array(1), cell, -1, 0, stream=new_stream())


@caught("missing barrier: thread 1 atomically updates offset 0, which thread 0 writes")
def plain_store_beside_atomics(wrong):
    run("clear_then_count", 1, 64, NULL, int(not wrong))


@caught("race between blocks.*atomically updates", ordering=True)
def plain_store_beside_another_blocks_atomics(wrong):
    run("clear_then_count", 1 + wrong, 64, Array(1), 1)


@caught("missing barrier: thread 32 writes offset 15, which thread 0 reads")
def byte_within_a_vector(wrong):
    run("narrow_after_wide", 1, 64, Array(4), 15 if wrong else 16)


def run_on_tensor_cores(name, threads, *arguments):
    launch(kernel("tensor_cores.cu", name), 1, threads, *arguments)


@caught("divergent warp: the lanes 0x80000000 of warp 0 never reach `mma")
def mma_after_a_lane_has_left(wrong):
    run_on_tensor_cores("product_f16", 32, Array(128), Array(128), Array(64), Array(128), 32 - wrong)


@caught("divergent warp: the lanes 0xffffff00 of warp 0 never reach `ldmatrix")
def ldmatrix_in_a_branch(wrong):
    run_on_tensor_cores("load_between_stores", 32, Array(32), 0, 8 if wrong else 32, 3)


@caught("(?s)misaligned address: an access of 16 bytes.*ldmatrix")
def misaligned_row(wrong):
    run_on_tensor_cores("load_between_stores", 32, Array(32), 2 if wrong else 4, 32, 3)


@caught("(?s)out of bounds.*thread 7.*offset 160 in the 160-byte shared.*ldmatrix")
def row_past_the_end(wrong):
    run_on_tensor_cores("load_between_stores", 32, Array(32), 12 if wrong else 8, 32, 3)


@caught("(?s)missing barrier.*ldmatrix")
def ldmatrix_right_after_a_store(wrong):
    run_on_tensor_cores("load_between_stores", 32, Array(32), 0, 32, 2 if wrong else 3)


@caught("missing barrier: thread 0 writes offset 0, which another thread of warp 0 reads")
def store_to_the_row_that_one_named(wrong):
    run_on_tensor_cores("load_between_stores", 32, Array(32), 0, 32, 1 if wrong else 3)


def read_stage(stage=0, committers=64, partner=0, barrier=0):
    run_on_tensor_cores("read_stage", 64, Array(64), Array(1), stage, committers, partner, barrier)


@caught("missing cp.async wait: thread 0 reads offset 256, before thread 0 has waited")
def stage_that_the_wait_leaves(wrong):
    read_stage(stage=int(wrong), barrier=2)


@caught("missing cp.async wait: thread 40 reads offset 160")
def each_thread_has_its_own_groups(wrong):
    read_stage(committers=40 if wrong else 64)


@caught("missing cp.async wait")
def copy_that_is_in_no_group(wrong):
    run_on_tensor_cores("read_uncommitted", 1, Array(1), Array(1), int(not wrong))


@caught("missing barrier: thread 0 reads offset 4, with no barrier since thread 1 waited for its cp.async")
def copy_of_another_lane(wrong):
    read_stage(partner=int(wrong))


@caught("missing cp.async wait: thread 0 reads offset 128, before thread 32 has waited")
def barrier_before_the_wait(wrong):
    read_stage(partner=32, barrier=1 if wrong else 2)


@caught("missing barrier: thread 32 starts a cp.async to offset 512, which another thread of warp 0 reads")
def copy_over_what_others_read(wrong):
    run_on_tensor_cores("refill", 64, Array(64), Array(256), 1, int(not wrong))


@caught("missing cp.async wait: thread 0 starts a cp.async to offset 0")
def copy_over_a_copy(wrong):
    run_on_tensor_cores("refill", 64, Array(64), Array(256), int(not wrong), 1)


@caught("(?s)missing barrier.*allocation")
def copy_of_what_others_write(wrong):
    run_on_tensor_cores("copy_fresh", 64, Array(64), int(not wrong))


def copy_from(start, size):
    run_on_tensor_cores("copy_16", 1, Array(4), Array(6), Array.of(np.int32(start)), Array.of(np.int32(size)))


@caught("(?s)out of bounds: an access of 9 bytes.*offset 16 in the 24-byte.*cp.async")
def source_past_the_end(wrong):
    copy_from(16, 8 + wrong)


@caught("(?s)misaligned address.*cp.async")
def source_is_aligned_to_the_whole_copy(wrong):
    copy_from(8 if wrong else 16, 8)


@caught("invalid value: a cp.async of 16 bytes has a source of 17")
def source_longer_than_the_copy(wrong):
    copy_from(0, 16 + wrong)


@caught("(?s)out of bounds.*thread 31.*shared variable.*cp.async")
def copy_past_shared_memory(wrong):
    launch(kernel("tensor_cores.cu", "copy_apart"), 1, 32, Array(4), 1, shared=512 - wrong)


def find_in_ptx(name, architecture):
    """The assembler would refuse these instructions too, so this goes round it."""
    ptx = compile_file("tensor_cores.cu", "-arch=compute_80")[1].replace(".target sm_80", f".target {architecture}")
    cu.cuModuleGetFunction(check(cu.cuModuleLoadData(ptx.encode() + b"\0")), name)


@caught("unknown instruction: `mma.*needs sm_80")
def mma_on_an_old_gpu(wrong):
    find_in_ptx(b"product_f16", "sm_75" if wrong else "sm_80")


@caught("unknown instruction: `ldmatrix.*needs sm_80")
def ldmatrix_on_an_old_gpu(wrong):
    find_in_ptx(b"load_1", "sm_75" if wrong else "sm_80")


@caught("unknown instruction: `cp.async.*needs sm_80")
def cp_async_on_an_old_gpu(wrong):
    find_in_ptx(b"copy_4", "sm_75" if wrong else "sm_80")


@caught("stale read")
def read_only_cache(wrong):
    run("reread", 1, 32, Array(64), int(wrong))


@caught("divergent barrier")
def threads_at_different_barriers(wrong):
    run("split_barrier", 1, 64, Array(64), 32 if wrong else 64)


@caught("deadlock")
def shuffle_names_absent_lanes(wrong):
    run("half_shuffle", 1, 32, Array(32), -1 if wrong else 0xFFFF)


@caught("bad member mask")
def shuffle_leaves_lanes_out(wrong):
    run("half_shuffle", 1, 32, Array(32), 0xFF if wrong else 0xFFFF)


@caught("bad member mask")
def members_give_different_masks(wrong):
    run("shuffle_by_halves", 1, 32, Array(32), -1 if wrong else 0xFFFF)


@caught("(?s)out of bounds.*thread 63 at 0x[0-9a-f]+, offset 256 in the 256-byte.*kernel fill")
def past_the_end(wrong):
    run("fill", 1, 64, Array(64), ONE, int(wrong), 1)


@caught("out of bounds.*offset -4 ")
def before_the_start(wrong):
    run("fill", 1, 64, Array(64), ONE, -int(wrong), 1)


@caught("out of bounds.*shared variable")
def past_dynamic_shared_memory(wrong):
    run("trade_dynamic", 1, 64, Array(64), shared=252 if wrong else 256)


@caught("out of bounds.*local variable")
def past_a_local_array(wrong):
    run("local_array", 1, 1, Array(1), 8, 8 if wrong else 7)


@caught("out of bounds: 260 bytes")
def copy_past_the_end(wrong):
    upload(Array(64), pinned(64 + wrong), 0)


@caught("(?s)misaligned address: an access of 16 bytes.*kernel copy_four")
def misaligned_vector(wrong):
    run("copy_four", 1, 1, Array(4), Array(8), 2 if wrong else 4)


@caught("launch past the limits: kernel fill has 65536 blocks along y")
def tall_grid(wrong):
    run("fill", (1, 65535 + wrong), 1, Array(1), ONE, 0, 0)


@caught("launch past the limits.*0 blocks along x")
def empty_grid(wrong):
    run("fill", int(not wrong), 1, Array(1), ONE, 0, 0)


@caught("launch past the limits.*1056 threads in a block")
def large_block(wrong):
    run("fill", 1, (32, 32 + wrong), Array(1), ONE, 0, 0)


@caught("launch past the limits.*129 threads in a block")
def launch_bounds(wrong):
    run("bounded", 1, 128 + wrong, Array(256))


@caught("launch past the limits.*dynamic shared memory")
def shared_memory_without_opting_in(wrong):
    if not wrong:
        limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        check(cu.cuFuncSetAttribute(kernel("mistakes.cu", "trade_dynamic"), limit, 60_000))
    run("trade_dynamic", 1, 64, Array(64), shared=60_000)


@caught("(?s)missing context.*cuMemAlloc")
def new_thread(wrong):
    thread = threading.Thread(target=lambda: (wrong or use_gpu(), cu.cuMemAlloc(4)))
    thread.start()
    thread.join()


@caught("wrong context: the kernel belongs to GPU 0")
def kernel_of_another_gpu(wrong):
    function = kernel("mistakes.cu", "bounded")
    use_gpu(int(wrong))
    launch(function, 1, 1, Array(1))


@caught("wrong device: GPU 1 cannot reach")
def pointer_of_another_gpu(wrong):
    data = Array(1)
    use_gpu(int(wrong))
    run("bounded", 1, 1, data)


@caught("wrong device: GPU 1 cannot reach")
def peer_access_is_one_way(wrong):
    contexts, data = [use_gpu(1), use_gpu(0)], Array(1)
    use_gpu(int(not wrong))
    check(cu.cuCtxEnablePeerAccess(contexts[not wrong], 0))
    use_gpu(1)
    run("bounded", 1, 1, data)


def copy_to_a_peer(source_is_ready, target_is_awaited):
    first, producer, source = use_gpu(0), new_stream(), Array(64)
    run("fill", 1, 64, source, ONE, 0, 1, stream=producer)
    filled = record(producer)
    second, copies, consumer, target = use_gpu(1), new_stream(), new_stream(), Array(64)
    if source_is_ready:
        check(cu.cuStreamWaitEvent(copies, filled, 0))
    check(cu.cuMemcpyPeerAsync(target.address, second, source.address, first, 256, copies))
    if target_is_awaited:
        check(cu.cuStreamWaitEvent(consumer, record(copies), 0))
    upload(target, pinned(64), consumer)


@caught("(?s)missing wait.*256-byte allocation at 0x[0-9a-f]+ on GPU 0.*a peer copy", ordering=True)
def peer_copy_before_its_source(wrong):
    copy_to_a_peer(not wrong, True)


@caught("(?s)missing wait.*256-byte allocation at 0x[0-9a-f]+ on GPU 1.*a peer copy", ordering=True)
def peer_copy_that_nothing_awaits(wrong):
    copy_to_a_peer(True, not wrong)


@caught("invalid handle.*event")
def destroyed_event(wrong):
    event = record(0)
    if wrong:
        check(cu.cuEventDestroy(event))
    cu.cuEventSynchronize(event)


def release_the_first_gpu(for_good):
    if not for_good:
        use_gpu(0)
    check(cu.cuDevicePrimaryCtxRelease(0))


@caught("use after free.*pinned host memory")
def pinned_memory_ends_with_its_context(wrong):
    staging = pinned(64)
    release_the_first_gpu(wrong)
    use_gpu(1)
    upload(Array(64), staging, 0)


@caught("invalid handle.*event")
def an_event_ends_with_its_context(wrong):
    event = record(0)
    release_the_first_gpu(wrong)
    use_gpu(1)
    cu.cuStreamWaitEvent(0, event, 0)


@caught("use after free: the module of kernel bounded")
def module_unloaded_under_its_kernel(wrong):
    run("bounded", 1, 1, Array(1))
    if not wrong:
        check(cu.cuCtxSynchronize())
    cu.cuModuleUnload(module("mistakes.cu"))


@caught("was not pinned with the flag DEVICEMAP")
def pinned_memory_that_is_not_mapped(wrong):
    cu.cuMemHostGetDevicePointer(check(cu.cuMemHostAlloc(4, 0 if wrong else cu.CU_MEMHOSTALLOC_DEVICEMAP)), 0)


@caught("A has 8 rows, but a leading dimension of 7")
def short_leading_dimension(wrong):
    data = Array(64)
    Blas(0).multiply((8, 8, 8), (data, 8 - wrong, 0), (data, 8, 0), (Array(64), 8, 0))


@caught("C overlaps A")
def product_in_place(wrong):
    data = Array(64)
    square(Blas(0), data, data if wrong else Array(64))


@caught("wrong precision: the math mode 3")
def tf32_by_the_math_mode(wrong):
    square(Blas(0, math_mode=3 if wrong else 0), Array(64), Array(64))


@caught("wrong precision: compute type 77")
def tf32_by_the_compute_type(wrong):
    square(Blas(0), Array(64), Array(64), compute=77 if wrong else None)


@caught("wrong precision.*partial sums are rounded")
def halves_in_the_default_mode(wrong):
    square(Blas(0, math_mode=0), Array(64, np.float16), Array(64, np.float16 if wrong else np.float32))


@caught("(?s)unknown instruction.*vabsdiff4.*kernel unknown")
def unknown_instruction(wrong):
    run("unknown" if wrong else "known", 1, 1, Array(1))


@caught("unknown instruction.*add.sat")
def unknown_modifier(wrong):
    run("unknown_modifier" if wrong else "known", 1, 1, Array(1))


def play(name, wrong):
    use_gpu()
    SCENARIOS[name][0](wrong)


SCHEDULES = [(name, f"random:{seed}") for name in ORDERING for seed in range(4)]


@pytest.mark.parametrize(("name", "schedule"), [(name, "latest") for name in SCENARIOS] + SCHEDULES)
def test_only_the_wrong_twin_fails(isolated, name, schedule):
    assert isolated(play, name, False, schedule=schedule) == (0, "")
    status, message = isolated(play, name, True, schedule=schedule)
    assert status == 70
    assert re.search(SCENARIOS[name][1], message), message
