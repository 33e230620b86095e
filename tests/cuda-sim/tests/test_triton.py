"""Kernels from Triton's compiler against NumPy.

Triton lays out its fragments as real GPUs need them, so these check the simulator's reading of the manual.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from client import Array, check, cu, launch, use_gpu
from halves import FORMATS, narrow, widen

# For later architectures Triton uses wgmma.
ARCHITECTURE = 80
THREADS = 128
POINTERS = {"f16": "*fp16", "bf16": "*bf16"}
EPSILON = {"f16": 2.0**-10, "bf16": 2.0**-7}


@pytest.fixture
def build(monkeypatch):
    """Compiles a kernel whose first `aligned` arguments are multiples of 16."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(Path(os.environ["CUBIN_CACHE"]) / "triton"))
    monkeypatch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
    # Importing these takes a while, and the child processes import this file too.
    import triton
    import triton_kernels
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    def compile_kernel(name, types, aligned, **constants):
        function = getattr(triton_kernels, name)
        signature = dict(zip(function.arg_names, types + ["constexpr"] * len(constants), strict=True))
        hints = {(index,): [["tt.divisibility", 16]] for index in range(aligned)}
        options = {"num_warps": THREADS // 32, "num_stages": 3}
        source = ASTSource(function, signature, constants, hints)
        compiled = triton.compile(source, GPUTarget("cuda", ARCHITECTURE, 32), options)
        assert all(word in compiled.asm["ptx"] for word in ["mma.sync", "ldmatrix", ".trans", "cp.async", ".reqntid"])
        return compiled.asm["cubin"], name, compiled.metadata.shared

    return compile_kernel


def run_and_save(compiled, grid, threads, shape, inputs, numbers, path):
    use_gpu()
    image, name, shared = compiled
    function = check(cu.cuModuleGetFunction(check(cu.cuModuleLoadData(image)), name.encode()))
    limit = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    check(cu.cuFuncSetAttribute(function, limit, shared))
    # Triton adds two pointers to scratch memory, which these kernels do not use.
    out, scratch = Array(shape, "u2"), [np.uint64(0)] * 2
    check(launch(function, grid, threads, out, *map(Array.of, inputs), *numbers, *scratch, shared=shared))
    np.save(path, out.get())


@pytest.fixture
def run(isolated, tmp_path):
    """Returns the result's bits and the counts."""

    def run_kernel(compiled, grid, *arguments):
        out, counts = tmp_path / "out.npy", tmp_path / "counts.json"
        ending = isolated(run_and_save, compiled, grid, THREADS, *arguments, out, arch=ARCHITECTURE, counts=counts)
        assert ending == (0, "")
        return np.load(out), json.loads(counts.read_text())

    return run_kernel


def product(build, kind):
    return build("product", [POINTERS[kind]] * 3 + ["i32"] * 3, 6, rows=128, columns=128, depth=64)


@pytest.mark.parametrize("kind", FORMATS)
def test_product(build, run, kind):
    m, n, k = 208, 144, 336
    random, compiled = np.random.default_rng(0), product(build, kind)
    assert compiled[2] > 48 << 10
    a, b = random.integers(-9, 10, (m, k)), random.integers(-9, 10, (k, n))
    out, counts = run(compiled, (2, 2), (m, n), [narrow(a, kind), narrow(b, kind)], [m, n, k])
    np.testing.assert_array_equal(widen(out, kind), widen(narrow(a @ b, kind), kind))
    assert counts["multiply_adds"] == {"cublas": 0, "tensor_cores": 256 * 256 * 384, "scalar": 0}
    # Each operand is read by two blocks, and Triton swizzles shared memory so that nothing conflicts.
    assert (32 * counts["sectors_read"], counts["bank_conflicts"]) == (2 * 2 * (a.size + b.size), 0)


@pytest.mark.parametrize("kind", FORMATS)
def test_flash_attention(build, run, kind):
    heads, length, width = shape = 2, 200, 64
    compiled = build("causal_attention", [POINTERS[kind]] * 4 + ["i32", "fp32"], 4, tile=64, width=width)
    inputs = narrow(np.random.default_rng(0).normal(size=(3, *shape)), kind)
    out, _ = run(compiled, (4, heads), shape, inputs, [length, np.float32(np.log2(np.e) / 8)])
    q, k, v = widen(inputs, kind)
    weights = np.tril(np.exp(q @ k.transpose(0, 2, 1) / 8))
    wanted = weights / weights.sum(2, keepdims=True) @ v
    np.testing.assert_allclose(widen(out, kind), wanted, rtol=EPSILON[kind], atol=EPSILON[kind] / 2)


def test_a_block_must_have_the_required_size(build, isolated, tmp_path):
    arguments = product(build, "f16"), 1, THREADS // 2, 1, [[0], [0]], [0, 0, 0], tmp_path / "out.npy"
    status, message = isolated(run_and_save, *arguments, arch=ARCHITECTURE)
    assert status == 70
    assert "64 threads along x, and may have from 128 to 128" in message
