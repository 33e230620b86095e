"""Arithmetic on f16 and bf16 against NumPy, bit for bit."""

import numpy as np
import pytest
from client import Array, kernel, launch
from halves import FORMATS, narrow, widen

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def flushed(values, kind):
    """Zero for what is subnormal once it is rounded."""
    is_tiny = abs(widen(narrow(values, kind), kind)) < 2.0 ** (-14 if kind == "f16" else -126)
    return np.where(is_tiny, 0 * values, values)


def extremum(function, sign):
    """NumPy does not say which zero it gives."""
    return lambda a, b, _: np.where(a == b, np.where(np.signbit(sign * a), b, a), function(a, b))


def fma(a, b, c):
    """The sum in f64 is nudged toward what it lost, in case it lies halfway between two halves."""
    total = a * b + c
    lost = np.where(abs(c) < abs(a * b), c - (total - a * b), a * b - (total - c))
    return np.where(abs(lost) > 0, np.nextafter(total, lost * np.inf), total)


COMMON = {
    "add": lambda a, b, _: a + b,
    "sub": lambda a, b, _: a - b,
    "mul": lambda a, b, _: a * b,
    "fma": fma,
    "fma_relu": lambda a, b, c: np.where(fma(a, b, c) <= 0, 0, fma(a, b, c)),
    "neg": lambda a, *_: -a,
    "abs": lambda a, *_: abs(a),
    "min": extremum(np.fmin, -1),
    "max": extremum(np.fmax, 1),
    "min_nan": extremum(np.minimum, -1),
    "max_nan": extremum(np.maximum, 1),
    "tanh": lambda a, *_: np.tanh(a),
    "lt": lambda a, b, c: np.where(a < b, a, c),
    "geu": lambda a, b, c: np.where(a < b, c, a),
}
REFERENCES = {(name, kind): function for name, function in COMMON.items() for kind in FORMATS} | {
    ("ex2", "f16"): lambda a, *_: np.exp2(a),
    ("ex2_ftz", "bf16"): lambda a, *_: flushed(np.exp2(a), "bf16"),
    ("mul_ftz", "f16"): lambda a, b, _: flushed(flushed(a, "f16") * flushed(b, "f16"), "f16"),
    ("add_sat", "f16"): lambda a, b, _: np.where(a + b > 0, np.minimum(a + b, 1), 0),
}


def apply(name, like, *inputs):
    """`like` has an element for each thread."""
    out = Array(like.shape, like.dtype)
    launch(kernel("halves.cu", name), len(like) // 64, 64, out, *map(Array.of, inputs))
    return out.get()


def assert_same(bits, wanted, kind):
    canonical = [np.where(np.isnan(widen(values, kind)), 0x7FFF, values) for values in (bits, wanted)]
    np.testing.assert_array_equal(*canonical)


def operands(kind):
    """Every triple of special values, ordinary values, and any bits at all."""
    random, special = np.random.default_rng(0), narrow([0, -0.0, 1, -1, 0.5, np.inf, -np.inf, np.nan], kind)
    triples = np.reshape(np.meshgrid(special, special, special), (3, -1))
    ordinary, any_bits = narrow(random.normal(size=(3, 2048)), kind), random.integers(0, 1 << 16, (3, 16384), "u2")
    return np.concatenate([triples, ordinary, any_bits], axis=1)


@pytest.mark.parametrize("width", ["", "x2"])
@pytest.mark.parametrize(("name", "kind"), REFERENCES)
def test_arithmetic(name, kind, width):
    inputs = operands(kind)
    result = apply(f"{name}_{kind}{width}", inputs[0].view("u4" if width else "u2"), *inputs).view("u2")
    assert_same(result, narrow(REFERENCES[name, kind](*widen(inputs, kind)), kind), kind)


def test_a_tiny_term_breaks_a_tie():
    a, b, c = (narrow(np.resize(values, 64), "bf16") for values in (7, 37, [2.0**-100, -(2.0**-100)]))
    assert widen(apply("fma_bf16", a, a, b, c), "bf16")[:2].tolist() == [260, 258]


@pytest.mark.parametrize("kind", FORMATS)
def test_narrowing_a_pair_at_and_around_every_tie(kind):
    exact = widen(np.arange(1 << 16, dtype="u2"), kind)
    ties = np.concatenate([(exact[:-1] + exact[1:]) / 2, [65520]]).astype("f4")
    values = np.concatenate([exact.astype("f4"), ties, *(np.nextafter(ties, np.float32(to)) for to in (0, np.inf))])
    result = apply(f"narrow_{kind}x2", values.view("u4")[::2], values).view("u2")
    assert_same(result, narrow(values, kind), kind)


def test_truncating_a_pair():
    values = np.random.default_rng(0).normal(size=128).astype("f4")
    result = apply("truncate_bf16x2", values.view("u4")[::2], values).view("u2")
    np.testing.assert_array_equal(result, values.view("u4") >> 16)


def test_permute():
    low, high, selectors = np.random.default_rng(0).integers(0, 1 << 32, (3, 256), "u4")
    nibbles = selectors[:, None] >> np.arange(0, 16, 4) & 15
    chosen = np.take_along_axis(np.stack([low, high], 1).view("i1"), nibbles % 8, 1)
    wanted = np.where(nibbles < 8, chosen, chosen >> 7)
    np.testing.assert_array_equal(apply("permute", low, low, high, selectors).view("i1"), wanted.ravel())
