"""Tensors on a GPU, with their producer and their consumer on another stream. It needs a driver with two GPUs."""

import gc
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from cuda.bindings import driver as cu
from gpu_arrays import CONTEXTS, Array, NamingArray, check, on

import tl_lang as tl

SOURCE = """
@cuda let table = arange(24.0).reshape(4, 6)
fn twice(x) => x * 2
fn held(x) => [x, table]
fn everywhere(x) => [x.cpu(), x.to(cuda(1)), x + 1]
fn shifted(x, y) => x + y + table
fn halves(x) => x.to(bf16)
fn product(x, w) => (x @ w).sin()
"""
X = np.arange(24, dtype=np.float32).reshape(4, 6)


@pytest.fixture
def m():
    return tl.loads(SOURCE, gpu="require")


def read(array):
    return array.download()().tolist()


@pytest.mark.parametrize("kind", [Array, NamingArray])
def test_a_call_comes_after_the_producers_stream_and_before_its_later_work(m, kind):
    for gpu in (0, 1, 0):
        x = kind.upload(X, gpu=gpu)
        y = m.twice(x)
        x.clear()
        assert (y.gpu, read(y)) == (gpu, (2 * X).tolist())
    # Copies are on other streams than kernels.
    on_cpu, on_other, here = m.everywhere(kind.upload(X))
    assert (on_cpu.tolist(), on_other.gpu, read(on_other), read(here)) == (X.tolist(), 1, X.tolist(), (X + 1).tolist())


def test_any_strides(m):
    for view in (lambda x: x.T, lambda x: x[::-1, 1::2], lambda x: x.reshape(-1)[1:], lambda x: x[:0]):
        assert read(m.twice(Array.upload(X, view))) == (2 * view(X)).tolist()


def test_a_dropped_result_is_not_overwritten_while_the_consumer_still_reads_it(m):
    addresses, downloads = set(), []
    for k in range(6):
        y = m.twice(Array.upload(X + k))
        addresses.add(y.address)
        downloads.append(y.download())
        del y
    assert [wait().tolist() for wait in downloads] == [(2 * (X + k)).tolist() for k in range(6)]
    assert len(addresses) == 1


def test_a_dropped_result_is_not_overwritten_by_a_call_on_the_cpus_tensors(m):
    x = Array.upload(X)
    m.shifted(x, X)
    wait = m.shifted(x, X).download()
    assert m.shifted(X, X).tolist() == wait().tolist() == (3 * X).tolist()


def test_an_argument_or_a_variable_is_copied(m):
    x = Array.upload(X)
    for result in m.held(x):
        assert read(result) == X.tolist()
        result.clear()
    assert read(x) == m.table.tolist() == X.tolist()


def test_what_a_library_cannot_hold_comes_on_the_cpu(m):
    y = m.shifted(X, Array.upload(X))
    assert type(y) is np.ndarray and y.tolist() == (3 * X).tolist()
    np.testing.assert_array_equal(m.halves(Array.upload(X)), X, strict=True)


def test_a_result_outlives_its_module_and_is_then_freed():
    def free_bytes():
        gc.collect()
        with on(0):
            return check(cu.cuMemGetInfo())

    x = Array.upload(X)
    before, y = free_bytes(), tl.loads(SOURCE, gpu="require").twice(x)
    assert free_bytes() < before
    wait = y.download()
    del y
    assert (wait().tolist(), free_bytes()) == ((2 * X).tolist(), before)


def test_the_callers_context_stays_current(m):
    def use(context):
        check(cu.cuCtxSetCurrent(context))
        for module in (m, tl.loads(SOURCE, gpu="require")):
            for kind in (Array, NamingArray):
                assert read(module.twice(kind.upload(X))) == (2 * X).tolist()
        del module
        return int(check(cu.cuCtxGetCurrent()))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(use, [0, *CONTEXTS])) == [0, *map(int, CONTEXTS)]


def test_each_gradient_is_where_its_tensor_is(m):
    # This is what PyTorch's operator calls.
    x, w, slope = X / 24, X.T / 24, np.ones((4, 4), np.float32)
    arguments, cotangents = (Array.upload(x), w), [Array.upload(slope)]
    (of_x, of_w), *_ = m.product._native.call_as_operator(arguments, {}, [([0, 1], [0])], cotangents, [0, 0], None)
    np.testing.assert_allclose(read(of_x), np.cos(x @ w) @ w.T, atol=1e-5)
    np.testing.assert_allclose(of_w, x.T @ np.cos(x @ w), atol=1e-5)


def test_an_emulated_gpu_refuses_a_real_ones_tensor():
    with pytest.raises(tl.Error, match=r"an argument is on cuda\(0\), which tl is not using"):
        tl.loads(SOURCE, gpu="off").twice(Array.upload(X))


def test_nvrtc_is_found_among_the_interpreters_packages():
    packages = Path(os.environ["TL_NVRTC"]).parents[3]
    program = f"""
import sys
sys.path.append("{packages}")
import tl_lang
tl_lang.loads("print(arange(3.0).sum())", device="cuda", gpu="require")
"""
    kept = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONPATH", "TL_CACHE_DIR")}
    assert subprocess.check_output([sys.executable, "-B", "-c", program], env=kept, text=True) == "3.0\n"
