"""The counts of loads, bank conflicts and multiply-adds, against figures worked out from the rules."""

import json

import numpy as np
import pytest
from client import Array, Blas, kernel, launch, use_gpu

LANES = np.arange(32, dtype="i4")


@pytest.fixture
def counted(isolated, tmp_path):
    def count(function, *arguments):
        assert isolated(function, *arguments, counts=tmp_path / "counts.json") == (0, "")
        return json.loads((tmp_path / "counts.json").read_text())

    return count


def run(file, name, threads, *arguments):
    use_gpu()
    arguments = [Array.of(value) if isinstance(value, np.ndarray) else value for value in arguments]
    launch(kernel(file, name), 1, threads, *arguments, shared=16384)


def zeros(count):
    return np.zeros(count, "i4")


CONFLICTS = {
    "consecutive words": ("store_4", LANES, 32, 0),
    "a column of a 32 x 32 tile": ("store_4", LANES * 32, 32, 31),
    "a column of a padded tile": ("store_4", LANES * 33, 32, 0),
    "every second word": ("load_4", LANES * 2, 32, 1),
    "inactive lanes": ("load_4", LANES * 32, 5, 4),
    "a broadcast": ("load_4", LANES * 0, 32, 0),
    "three broadcasts from one bank": ("load_4", LANES % 3 * 32, 32, 2),
    "bytes of one word": ("store_1", LANES, 32, 0),
    "bytes of one bank": ("load_1", LANES * 128 + LANES % 4, 32, 31),
    "consecutive pairs": ("store_8", LANES, 32, 0),
    "every second pair": ("load_8", LANES * 2, 32, 2 * 1),
    "a column of pairs": ("load_8", LANES * 16, 32, 2 * 15),
    "consecutive quads": ("store_16", LANES, 32, 0),
    "a column of quads": ("load_16", LANES * 8, 32, 4 * 7),
    "a swizzled column of quads": ("load_16", LANES * 8 + LANES % 8, 32, 0),
    "quads spread over the warp but not its quarters": ("load_16", LANES * 8 + LANES // 4, 32, 4 * 3),
}


@pytest.mark.parametrize("case", CONFLICTS)
def test_bank_conflicts(counted, case):
    name, places, present, conflicts = CONFLICTS[case]
    counts = counted(run, "costs.cu", name, 32, places, present)
    assert (counts["shared_accesses"], counts["bank_conflicts"]) == (1, conflicts)


@pytest.mark.parametrize(
    ("name", "rows", "conflicts"),
    [("load_4", LANES, 0), ("load_4", LANES % 8 * 8, 4 * 7), ("load_2_transposed", LANES % 8 * 2, 2 * 1)],
)
def test_ldmatrix_conflicts_within_each_matrix(counted, name, rows, conflicts):
    counts = counted(run, "tensor_cores.cu", name, 32, zeros(128), zeros(256), rows)
    # Two stores fill the tile.
    assert (counts["shared_accesses"], counts["bank_conflicts"]) == (2 + 1, conflicts)


@pytest.mark.parametrize(
    ("sizes", "loads", "sectors"), [(16, 1, 16), ([16, 3], 1, 16), ([0, 0, 0, 8], 1, 8), (0, 0, 0)]
)
def test_cp_async_is_a_load_and_a_store(counted, sizes, loads, sectors):
    sizes = np.resize(sizes, 32).astype("i4")
    counts = counted(run, "tensor_cores.cu", "copy_16", 32, zeros(128), zeros(128), LANES * 16, sizes)
    # The starts and the sizes are a load of four sectors each.
    assert (counts["global_loads"], counts["sectors_read"]) == (2 + loads, 8 + sectors)


@pytest.mark.parametrize(("step", "conflicts"), [(1, 0), (8, 4 * 7)])
def test_cp_async_has_bank_conflicts(counted, step, conflicts):
    counts = counted(run, "tensor_cores.cu", "copy_apart", 32, zeros(4), step)
    assert (counts["shared_accesses"], counts["bank_conflicts"]) == (1, conflicts)


def test_a_load_from_two_allocations_is_one_load(counted):
    counts = counted(run, "costs.cu", "load_from_either", 64, zeros(64), zeros(1), zeros(1))
    assert (counts["global_loads"], counts["sectors_read"], counts["shared_accesses"]) == (2, 4, 0)


def multiply_in_every_way():
    run("costs.cu", "multiply_add", 64, zeros(128), np.float32(1), 3, 40)
    for _ in range(3):
        run("tensor_cores.cu", "product_f16", 32, zeros(128), zeros(128), zeros(64), zeros(128), 32)
    Blas(0).multiply((3, 5, 7), (Array(21), 3, 0), (Array(35), 7, 0), (Array(30), 3, 15), batch=2)


def test_multiply_adds(counted):
    counts, none = counted(multiply_in_every_way), {"cublas": 0, "tensor_cores": 0, "scalar": 0}
    assert counts["multiply_adds"] == {"cublas": 2 * 3 * 5 * 7, "tensor_cores": 3 * 2048, "scalar": 40 * 4}
    assert counts["kernels"]["multiply_add"]["multiply_adds"] == none | {"scalar": 40 * 4}
    assert counts["kernels"]["product_f16"]["multiply_adds"] == none | {"tensor_cores": 3 * 2048}
