"""Elementwise kernels against NumPy."""

import math
from fractions import Fraction

import numpy as np
import pytest
from client import ARCHITECTURE, Array, kernel, launch

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]

FLOATS = {"f32": np.float32, "f64": np.float64}
INTEGERS = {f"{sign}{8 * size}": np.dtype(f"{sign}{size}") for sign in "iu" for size in (1, 2, 4, 8)}
TYPES = FLOATS | INTEGERS | {"bool": np.bool_}


def apply(name, dtype, *inputs):
    count = len(inputs[0])
    out = Array(count, dtype)
    launch(kernel("maths.cu", name), -(-count // 96), 96, out, *map(Array.of, inputs), count)
    return out.get()


def pairs(special, ordinary):
    """Every pair of special values, then ordinary ones, shuffled so that a warp's lanes take different paths."""
    first, second = (grid.ravel() for grid in np.meshgrid(special, special))
    random = np.random.default_rng(0)
    return (np.concatenate([grid, random.permutation(ordinary)]) for grid in (first, second))


def floats(dtype):
    random, limits = np.random.default_rng(1), np.finfo(dtype)
    special = np.array([0, 0.5, 1, 2, 2.5, np.inf, np.nan, limits.max / 2, limits.tiny, limits.tiny / 8], dtype)
    spread = random.normal(size=600) * 10 ** random.uniform(-30, 30, 600)
    ordinary = np.concatenate([random.uniform(-1, 1, 300), random.normal(0, 20, 300), spread]).astype(dtype)
    return pairs(np.concatenate([special, -special]), ordinary)


def integers(dtype):
    random, limits = np.random.default_rng(2), np.iinfo(dtype)
    ordinary = random.integers(limits.min, limits.max, 600, dtype)
    ordinary[300:] >>= random.integers(0, limits.bits, 300, dtype)
    return pairs(np.array([0, 1, 7, limits.min + 1, limits.max], dtype), ordinary)


def reference(name, others, x, y):
    function = others.get(name) or getattr(np, name)
    return function(*[x, y][: getattr(function, "nin", 2)])


FLOAT_REFERENCES = {
    "erf": lambda x, _: np.vectorize(math.erf)(x),
    "erfc": lambda x, _: np.vectorize(math.erfc)(x),
    "rsqrt": lambda x, _: 1 / np.sqrt(x),
    "not_less": lambda x, y: ~(x < y),
}
EXACT = [
    "add",
    "subtract",
    "multiply",
    "divide",
    "negative",
    "fmod",
    "sqrt",
    "reciprocal",
    "floor",
    "ceil",
    "rint",
    "trunc",
    "fabs",
    "copysign",
    "fmin",
    "fmax",
    "less",
    "not_equal",
    "not_less",
    "logical_xor",
    "isnan",
    "isinf",
    "isfinite",
]
APPROXIMATE = [
    "exp",
    "exp2",
    "expm1",
    "log",
    "log1p",
    "log2",
    "log10",
    "sin",
    "cos",
    "tan",
    "sinh",
    "cosh",
    "tanh",
    "arcsin",
    "arccos",
    "arctan",
    "arctan2",
    "erf",
    "erfc",
    "power",
    "hypot",
    "rsqrt",
    "cbrt",
]


@pytest.mark.parametrize("suffix", FLOATS)
@pytest.mark.parametrize("name", EXACT + APPROXIMATE)
def test_float_function(name, suffix):
    dtype = FLOATS[suffix]
    x, y = floats(dtype)
    expected = reference(name, FLOAT_REFERENCES, x.astype(np.float64), y.astype(np.float64)).astype(dtype)
    units, limits = 0 if name in EXACT else 6, np.finfo(dtype)
    found = apply(f"{name}_{suffix}", dtype, x, y)
    np.testing.assert_allclose(found, expected, rtol=units * limits.eps, atol=units * limits.smallest_subnormal)


INTEGER_REFERENCES = {
    "quotient": lambda x, y: (x - np.fmod(x, y)) // y,
    "seventh": lambda x, _: (x - np.fmod(x, 7)) // 7,
    "shift_left": lambda x, y: x << (y & 7),
    "shift_right": lambda x, y: x >> (y & 7),
    "field": lambda x, _: (x >> 3) & 15,
}
INTEGER_UFUNCS = [
    "add",
    "subtract",
    "multiply",
    "negative",
    "fmod",
    "minimum",
    "maximum",
    "absolute",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "invert",
    "less",
    "greater_equal",
]


@pytest.mark.parametrize("suffix", INTEGERS)
@pytest.mark.parametrize("name", INTEGER_UFUNCS + list(INTEGER_REFERENCES))
def test_integer_function(name, suffix):
    x, y = integers(INTEGERS[suffix])
    np.testing.assert_array_equal(apply(f"{name}_{suffix}", x.dtype, x, y), reference(name, INTEGER_REFERENCES, x, y))


def fields(word, dtype):
    return np.uint32([word]).view(dtype).astype(np.int64)


BIT_TRICKS = [
    ("high", "u32 i32 u64 i64", lambda x, y, bits: x * y >> bits),
    ("ones", "u32 u64", lambda x, _, bits: x.bit_count()),
    ("leading_zeros", "u32 u64", lambda x, _, bits: bits - x.bit_length()),
    ("first_set", "u32", lambda x, _, bits: (x & -x).bit_length()),
    ("rotate", "u32 u64", lambda x, _, bits: (x << 13 | x >> (bits - 13)) % 2**bits),
    ("swap_bytes", "u32", lambda x, _, bits: int.from_bytes(x.to_bytes(4, "big"), "little")),
    ("ptx_is_finite", "u32", lambda x, _, bits: x >> 23 & 255 != 255),
    ("ptx_guarded", "u32", lambda x, y, bits: min(x, y)),
    ("ptx_extract", "u32", lambda x, _, bits: ((x >> 4 & 255 ^ 128) - 128) % 2**bits),
    ("ptx_insert", "u32", lambda x, y, bits: x & ~0xF00 | y % 16 << 8),
    ("ptx_dot_of_bytes", "u32", lambda x, y, bits: fields(x, "u1") @ fields(y, "u1") + 5),
    ("ptx_dot_of_halves", "u32", lambda x, y, bits: fields(x, "i2") @ fields(y, "u1")[2:] % 2**bits),
    ("ptx_indexed", "u32", lambda x, y, bits: x & 1 or y),
]


@pytest.mark.parametrize(("name", "suffixes", "function"), BIT_TRICKS)
def test_bit_trick(name, suffixes, function):
    for suffix in suffixes.split():
        x, y = integers(INTEGERS[suffix])
        expected = [function(a, b, 8 * x.itemsize) for a, b in zip(x.tolist(), y.tolist())]
        assert apply(f"{name}_{suffix}", x.dtype, x, y).tolist() == expected


DIRECTED = [
    ("add_down", "f32 f64", lambda x, y: x + y, lambda exact: -1),
    ("multiply_up", "f32 f64", lambda x, y: x * y, lambda exact: 1),
    ("fma_to_zero", "f32", lambda x, y: x * y + x, lambda exact: -1 if exact > 0 else 1),
]


@pytest.mark.parametrize(("name", "suffixes", "function", "direction"), DIRECTED)
def test_directed_rounding(name, suffixes, function, direction):
    for suffix in suffixes.split():
        random = np.random.default_rng(3)
        x, y = (random.normal(size=(2, 300)) * 10 ** random.uniform(-15, 15, (2, 300))).astype(FLOATS[suffix])
        for a, b, found in zip(x.tolist(), y.tolist(), apply(f"{name}_{suffix}", x.dtype, x, y)):
            exact = function(Fraction(a), Fraction(b))
            sign = direction(exact)
            neighbour = np.nextafter(found, -sign * np.inf)
            assert sign * Fraction(float(neighbour)) < sign * exact <= sign * Fraction(float(found))


@pytest.mark.parametrize("target", ["f32", "f64", "i8", "u8", "i32", "i64", "bool"])
@pytest.mark.parametrize("source", ["f32", "f64", "i8", "u8", "i32", "i64"])
def test_cast(source, target):
    x, _ = (floats if source in FLOATS else integers)(TYPES[source])
    if source in FLOATS and target in INTEGERS:
        limits = np.iinfo(TYPES[target])
        x = x[(limits.min < x) & (x < limits.max)]
    np.testing.assert_array_equal(apply(f"{source}_to_{target}", TYPES[target], x), x.astype(TYPES[target]))


def test_float_to_integer_saturates():
    found = apply("f32_to_i32", np.int32, np.float32([1e20, -np.inf, np.nan]))
    assert found.tolist() == [2**31 - 1, -(2**31), 0]


@pytest.mark.parametrize("suffix", FLOATS)
def test_halves(suffix):
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(apply("f16_to_f32", np.float32, halves), halves.astype(np.float32))
    wide = halves.astype(FLOATS[suffix])
    ties = (wide[1:] + wide[:-1]) / 2
    x = np.concatenate([wide, ties, np.nextafter(ties, 0), *floats(wide.dtype)])
    np.testing.assert_array_equal(apply(f"{suffix}_to_f16", np.float16, x), x.astype(np.float16))


if ARCHITECTURE != "sm_75":

    def test_bfloat16():
        x, _ = floats(np.float32)
        bits = x[~np.isnan(x)].view(np.uint32)
        bits = np.concatenate([bits, bits[-600:] & 0xFFFF0000 | 0x8000])
        np.testing.assert_array_equal(apply("f32_to_bf16", np.uint16, bits), (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
