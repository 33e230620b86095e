"""The cuBLAS double against NumPy. cuBLAS is column-major, so it sees every array here transposed."""

from ctypes import c_int64

import numpy as np
import pytest
from client import Array, Blas, new_stream

pytestmark = pytest.mark.usefixtures("gpu")
random = np.random.default_rng(0)
R_32F, R_16F, COMPUTE_32F, DEFAULT_ALGORITHM = 0, 2, 68, -1


@pytest.mark.parametrize(("name", "dtype"), [("Sgemm_v2", np.float32), ("Dgemm_v2", np.float64)])
@pytest.mark.parametrize(("flip_a", "flip_b"), [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("k", [0, 4])
def test_product_of_padded_matrices(name, dtype, flip_a, flip_b, k):
    m, n = 3, 5
    a, b, c = random.normal(size=(3, 7, 7)).astype(dtype)
    out = Array.of(c)
    Blas(new_stream()).call(name, flip_a, flip_b, m, n, k, dtype(2), Array.of(a), 7, Array.of(b), 7, dtype(3), out, 7)
    c.T[:m, :n] = 2 * (a if flip_a else a.T)[:m, :k] @ (b if flip_b else b.T)[:k, :n] + 3 * c.T[:m, :n]
    np.testing.assert_allclose(out.get(), c, atol=1e-5)


def test_batch_with_one_operand_in_common():
    x, w, out = random.normal(size=(6, 5, 4)).astype("f4"), random.normal(size=(4, 3)).astype("f4"), Array((6, 5, 3))
    a, b, c = (Array.of(w), 3, c_int64(0)), (Array.of(x), 4, c_int64(20)), (out, 3, c_int64(15))
    Blas(new_stream()).call("SgemmStridedBatched", 0, 0, 3, 5, 4, np.float32(1), *a, *b, np.float32(0), *c, 6)
    np.testing.assert_allclose(out.get(), x @ w, atol=1e-5)


@pytest.mark.parametrize(("result", "dtype"), [(R_16F, np.float16), (R_32F, np.float32)])
def test_halves(result, dtype):
    x, w = random.normal(size=(2, 2, 4, 4)).astype("f2")
    expected = (x.astype("f8") @ w.astype("f8")).astype(dtype)
    blas, one, both = Blas(new_stream()), Array((4, 4), dtype), Array((2, 4, 4), dtype)
    start, zero, stride = (0, 0, 4, 4, 4, np.float32(1)), np.float32(0), c_int64(16)
    a, b, end = (Array.of(w), R_16F, 4), (Array.of(x), R_16F, 4), (COMPUTE_32F, DEFAULT_ALGORITHM)
    blas.call("SetMathMode", 16)
    blas.call("GemmEx", *start, *a, *b, zero, one, result, 4, *end)
    blas.call("GemmStridedBatchedEx", *start, *a, stride, *b, stride, zero, both, result, 4, stride, 2, *end)
    np.testing.assert_array_equal(one.get(), expected[0])
    np.testing.assert_array_equal(both.get(), expected)
    blas.call("Destroy_v2")
