"""The cuBLAS double against NumPy. cuBLAS is column-major, so it sees every array here transposed."""

import ctypes

import numpy as np
import pytest
from client import Array, Blas, check, cu, new_stream, use_gpu

pytestmark = pytest.mark.usefixtures("gpu")
random = np.random.default_rng(0)
ALLOC_FAILED = 3


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("flips", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("k", [0, 4])
def test_product_of_padded_matrices(dtype, flips, k):
    m, n = 3, 5
    a, b, c = random.normal(size=(3, 7, 7)).astype(dtype)
    out = Array.of(c)
    Blas(new_stream()).multiply((m, n, k), (Array.of(a), 7, 0), (Array.of(b), 7, 0), (out, 7, 0), flips, (2, 3))
    c.T[:m, :n] = 2 * (a if flips[0] else a.T)[:m, :k] @ (b if flips[1] else b.T)[:k, :n] + 3 * c.T[:m, :n]
    np.testing.assert_allclose(out.get(), c, atol=1e-5)


def test_batch_with_one_operand_in_common():
    x, w, out = random.normal(size=(6, 5, 4)).astype("f4"), random.normal(size=(4, 3)).astype("f4"), Array((6, 5, 3))
    Blas(new_stream()).multiply((3, 5, 4), (Array.of(w), 3, 0), (Array.of(x), 4, 20), (out, 3, 15), batch=6)
    np.testing.assert_allclose(out.get(), x @ w, atol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_halves(dtype):
    x, w = random.normal(size=(2, 2, 4, 4)).astype("f2")
    out = Array((2, 4, 4), dtype)
    Blas(new_stream()).multiply((4, 4, 4), (Array.of(w), 4, 16), (Array.of(x), 4, 16), (out, 4, 16), batch=2)
    np.testing.assert_array_equal(out.get(), (x.astype("f8") @ w.astype("f8")).astype(dtype))


@pytest.mark.parametrize("flips", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_product_of_many_tiles(flips):
    m, n, k = 77, 43, 29
    a, b = random.integers(-9, 9, (m, k)).astype("f4"), random.integers(-9, 9, (k, n)).astype("f4")
    stored, out = [matrix if flip else matrix.T for matrix, flip in zip((a, b), flips, strict=True)], Array((n, m))
    Blas(0).multiply((m, n, k), *((Array.of(x), x.shape[1], 0) for x in stored), (out, m, 0), flips)
    np.testing.assert_array_equal(out.get().T, a @ b)


def expect_version(*wanted):
    for which, part in enumerate(wanted):
        value = ctypes.c_int()
        assert (ctypes.CDLL("libcublas.so").cublasGetProperty(which, ctypes.byref(value)), value.value) == (0, part)


@pytest.mark.parametrize(
    ("settings", "version"),
    [({"driver": 13010}, (13, 1)), ({"driver": 12040}, (12, 8)), ({"cublas_version": "12.4"}, (12, 4))],
)
def test_version(isolated, settings, version):
    assert isolated(expect_version, *version, **settings) == (0, "")


def fill_a_gpu_with_a_handle():
    use_gpu()
    blas = Blas(0)
    assert (blas.status, check(cu.cuMemGetInfo())[0], Blas(0).status) == (0, 1 << 20, ALLOC_FAILED)
    blas.call("Destroy_v2")
    assert Blas(0).status == 0


@pytest.mark.parametrize(("architecture", "memory"), [("sm_80", "5M"), ("sm_90", "33M")])
def test_a_handle_keeps_a_workspace(isolated, architecture, memory):
    assert isolated(fill_a_gpu_with_a_handle, arch=architecture, memory=memory) == (0, "")
