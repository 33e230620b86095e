"""mma, ldmatrix and cp.async, one instruction at a time."""

import numpy as np
import pytest
from client import Array, kernel, launch
from halves import FORMATS, narrow, widen

pytestmark = pytest.mark.usefixtures("gpu")
random = np.random.default_rng(0)


def run(name, out, *inputs, **options):
    arguments = [Array.of(values) if isinstance(values, np.ndarray) else values for values in inputs]
    launch(kernel("tensor_cores.cu", name), 1, 32, out, *arguments, **options)
    return out.get()


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("scale", [1, 2.0**-24])
def test_mma(kind, scale):
    a, b, c = (random.integers(-99, 99, shape) for shape in [(16, 16), (8, 16), (16, 8)])
    a, b, c = narrow(a * scale, kind), narrow(b, kind), (c * scale).astype("f4")
    d = run(f"product_{kind}", Array((16, 8)), a, b, c, 32)
    np.testing.assert_array_equal(d, widen(a, kind) @ widen(b, kind).T + c)


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize("transposes", [False, True])
def test_ldmatrix(count, transposes):
    table, rows = random.permutation(512).astype("u2").reshape(64, 8), random.integers(0, 64, 32, "i4")
    # The other lanes' addresses are not used.
    rows[8 * count :] = 1000
    out = run(f"load_{count}" + "_transposed" * transposes, Array((count, 8, 8), "u2"), table, rows)
    matrices = table[rows[: 8 * count]].reshape(count, 8, 8)
    np.testing.assert_array_equal(out, matrices.transpose(0, 2, 1) if transposes else matrices)


@pytest.mark.parametrize("size", [4, 8, 16])
def test_cp_async_fills_with_zeros_and_reads_no_further(size):
    source = random.integers(1, 256, (32, size), "u1")
    rows, sizes = np.arange(32, dtype="i4")[::-1], (np.arange(32, dtype="i4") + 1) % (size + 1)
    starts = np.where(sizes == 0, -12345, rows * size).astype("i4")
    # The first lane reads one byte, which is the allocation's last.
    out = run(f"copy_{size}", Array((32, size), "u1"), source.ravel()[: 1 - size], starts, sizes)
    np.testing.assert_array_equal(out, source[rows] * (np.arange(size) < sizes[:, None]))


def test_cp_async_with_a_predicate_or_no_source_size():
    source = random.integers(1, 256, (32, 16), "u1")
    out = run("copy_unless_odd", Array((2, 32, 16), "u1"), source, shared=1024)
    np.testing.assert_array_equal(out, [source * (np.arange(32)[:, None] % 2 == 0), source])
