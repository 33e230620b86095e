"""Kernels with barriers, shuffles, calls and atomics against NumPy."""

import numpy as np
import pytest
from client import Array, check, cu, kernel, launch, pinned

pytestmark = pytest.mark.usefixtures("gpu")
random = np.random.default_rng(0)


def run(name, *arguments, **options):
    launch(kernel("cooperation.cu", name), *arguments, **options)


def collatz(x):
    return 0 if x == 1 else 1 + collatz(3 * x + 1 if x % 2 else x // 2)


def test_tiled_product():
    m, n, k = 70, 131, 45
    a, b, c = random.normal(size=(m, k)).astype("f4"), random.normal(size=(k, n)).astype("f4"), Array((m, n))
    run("tiled_product", (3, 2), (16, 16), c, Array.of(a), Array.of(b), m, n, k)
    np.testing.assert_allclose(c.get(), a @ b, atol=1e-4)


@pytest.mark.parametrize("k", [5, 32, 333])
def test_lanes_meet_again_for_shuffles(k):
    a, x, y = random.normal(size=(10, k)).astype("f4"), random.normal(size=k).astype("f4"), Array(10)
    run("matrix_vector", 3, 128, y, Array.of(a), Array.of(x), 10, k)
    np.testing.assert_allclose(y.get(), a @ x, atol=1e-4)


def test_reduction_in_dynamic_shared_memory():
    rows, sums = random.normal(size=(5, 1000)), Array(5, np.float64)
    run("row_sums", 5, 256, sums, Array.of(rows), 1000, shared=256 * 8)
    np.testing.assert_allclose(sums.get(), rows.sum(1))


def test_warp_primitives():
    x, lane, out = random.integers(0, 1000, 32, np.int32), np.arange(32), Array((8, 32), np.uint32)
    run("warp_primitives", 1, 32, out, Array.of(x))
    expected = np.broadcast_arrays(
        x[lane // 8 * 8 + 5],
        x[np.where(lane < 3, lane, lane - 3)],
        x[np.where(lane % 16 < 14, lane + 2, lane)],
        x[lane ^ 9],
        ((x & 1) << lane).sum(),
        5,
        (x & 1).sum() + 100,
        x[np.where(lane < 8, lane ^ 1, 31)],
    )
    np.testing.assert_array_equal(out.get(), expected)


def test_calls_local_arrays_constants_and_structs():
    out = Array(50, np.int32)
    request = np.array((out.address, 20, 3), np.dtype("u8,i2,i1", align=True))
    run("ranked_steps", 1, 50, request)
    steps = [sorted(collatz(20 + 7 * thread + i) for i in range(7)) for thread in range(50)]
    assert out.get().tolist() == [steps[thread][(thread + 3) % 7] * [1, -10, 100][thread % 3] for thread in range(50)]


def test_vector_loads_and_stores():
    x, small = random.normal(size=(40, 4)).astype("f4"), random.integers(0, 256, (40, 4), np.uint8)
    out, in_place = Array((40, 4)), Array.of(small)
    run("reverse_fours", 1, 40, out, Array.of(x), in_place)
    np.testing.assert_array_equal(out.get(), x[:, ::-1])
    np.testing.assert_array_equal(in_place.get(), small[:, ::-1])


def test_atomics():
    values = random.integers(0, 1000, 512, np.int32)
    bins, total, largest = Array.of(np.zeros(16, "i4")), Array.of(np.float32(0)), Array.of(np.int64(-5))
    run("histogram", 4, 128, bins, total, largest, Array.of(values))
    np.testing.assert_array_equal(bins.get(), np.bincount(values % 16))
    assert (total.get(), largest.get()) == (values.sum(), values.max())


def test_report_in_mapped_host_memory():
    report, indices = pinned(2, np.int32), np.arange(128) % 10
    report[:], indices[[40, 41, 100]] = 0, 77
    mapped = np.uint64(int(check(cu.cuMemHostGetDevicePointer(report.ctypes.data, 0))))
    run("checked_gather", 2, 64, Array(128), Array(10), Array.of(indices), 10, mapped)
    check(cu.cuCtxSynchronize())
    assert report.tolist() == [1, 77]


def test_a_fence_and_an_atomic_order_blocks():
    total = Array(1, np.int32)
    run("last_block_sums", 20, 1, total, Array(20, np.int32), Array.of(np.uint32(0)))
    assert total.get() == 190


def test_switch():
    out = Array.of(np.full(64, 10, np.int32))
    run("choose", 1, 64, out)
    cases = [[collatz(x + 1), x * x, 12, 33, 10 - x, 1000 // max(x, 1), 60, 10, 10] for x in range(64)]
    assert out.get().tolist() == [cases[x][x % 9] for x in range(64)]
