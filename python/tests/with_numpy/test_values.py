"""What passes in and out of a call, and what is copied."""

import collections
import io
import sys

import numpy as np
import pytest

import tl_lang as tl

SOURCE = """
let table = arange(4.0)
fn same(x) => x
fn twice(x) => x * 2
fn both(x) { let y = x + 1; [y, y, x, table, tensor([1.0, 2.0])] }
fn cleared(x) { x[0] = 0; x }
fn half(x) => x.to(bf16)
fn named(a, b=1, self=2) => [a, b, self]
fn closure() => fn(x) => x
fn show(x) { print("got", x); x }
"""


@pytest.fixture
def m():
    return tl.loads(SOURCE)


def test_plain_values_pass_both_ways(m):
    value = {"a": [1, -2.5, True, None, '"{é😀}\0'], "": {}, "b": [[]], "big": -(2**63), "inf": float("inf")}
    assert repr(m.same(value)) == repr(value)
    assert m.same((1, (2,))) == [1, [2]]
    assert repr(m.same([np.float32(0.5), np.int8(3), np.True_])) == "[0.5, 3, True]"
    assert m.named(0, self=5) == [0, 1, 5]
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    assert list(m.same(ordered)) == ["b", "a"]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"])
def test_each_dtype_stays(m, dtype):
    x = np.arange(6).reshape(2, 3).astype(dtype)
    np.testing.assert_array_equal(m.same(x.T), x.T, strict=True)


def test_numpy_gets_bf16_as_f32(m):
    np.testing.assert_array_equal(
        m.half(np.array([1.0, -3.140625, 257.0])), np.float32([1, -3.140625, 256]), strict=True
    )
    assert m.half(np.ones((0, 2))).shape == (0, 2)


def test_any_strides(m):
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    packed = np.zeros(4, [("flag", "u1"), ("value", "f4")])
    packed["value"] = x[:, 0]
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1)
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, 1)
    views = [x.T, x[::-1, 1::2], x[1:, ::-1], np.broadcast_to(x[0], (3, 6)), x[:0], x[1, 2, ...], x[:, 2:3], x[None]]
    for view in [*views, windows, unaligned, packed["value"], x.astype(">f4")]:
        np.testing.assert_array_equal(m.twice(view), view * 2, strict=True)


def test_an_argument_is_read_in_place(m):
    # A copy of it would take 4 TB.
    huge = np.broadcast_to(np.float32([1, 2]), (2**39, 2))
    assert tl.loads("fn last(x) => x[-1] * 2").last(huge).tolist() == [2, 4]


def test_a_result_is_the_callers_alone(m):
    x = np.ones(4, np.float32)
    assert m.cleared(x).tolist() == [0, 1, 1, 1]
    for _ in range(2):
        results = m.both(x)
        assert [result.tolist() for result in results] == [[2] * 4, [2] * 4, [1] * 4, [0, 1, 2, 3], [1, 2]]
        for position, result in enumerate(results):
            result[:] = position
        m.twice(x)
        assert [result[0] for result in results] == [0, 1, 2, 3, 4]
    assert x.tolist() == [1] * 4


def test_a_fresh_result_is_not_copied_and_its_memory_is_used_again(m):
    x = np.ones(1000)
    first = m.twice(x)
    address = first.ctypes.data
    assert not first.flags.owndata and m.twice(x).ctypes.data != address
    del first
    assert address in {result.ctypes.data for result in [m.twice(x), m.twice(x)]}


def test_an_argument_is_let_go_of(m):
    x = np.ones(3)
    before, kept = sys.getrefcount(x), m.same(x)
    with pytest.raises(tl.Error):
        m.same(x, object())
    with pytest.raises(tl.Error):
        m.same(x, x)
    assert sys.getrefcount(x) == before and kept.tolist() == [1, 1, 1]


def cycle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (object(), "a `object` cannot be passed"),
        ({1, 2}, "a `set` cannot be passed"),
        (np.complex64(1), "`numpy.complex64` cannot be passed"),
        ({1: 2}, "strings for keys, not 1"),
        (2**63, "64 bits"),
        ("\ud800", "surrogate"),
        (cycle(), "nest more than"),
        (np.ones(2, np.uint32), "uint32 cannot be passed to tl: its dtypes are bool, u8"),
        (np.array(["a"]), "cannot be passed"),
        (np.ones([1] * 33), "at most 32 dimensions"),
    ],
    ids=range(10),
)
def test_what_cannot_pass_is_an_error(m, argument, message):
    with pytest.raises(tl.Error, match=message):
        m.same(argument)
    assert m.twice(2) == 4


def test_wrong_calls(m):
    with pytest.raises(tl.Error, match="has no parameter `c`"):
        m.named(1, c=2)
    with pytest.raises(tl.Error, match="a function cannot be passed out"):
        m.closure()


def test_print_goes_to_sys_stdout(m, capsys, monkeypatch):
    m.show(np.arange(2))
    assert capsys.readouterr().out == "got [0, 1]\n"
    monkeypatch.setattr(sys, "stdout", None)
    assert m.show(1) == 1


def test_an_exception_in_sys_stdout_ends_the_call(m, monkeypatch):
    class Calling:
        def write(self, text):
            m.twice(1)

    with monkeypatch.context() as patch, pytest.raises(tl.Error, match="one of its own `print`s"):
        patch.setattr(sys, "stdout", Calling())
        m.show(1)
    assert m.twice(1) == 2


def test_streams_and_exit_are_pythons(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("a b\nc\n"))
    source = """
    fn words() { let all = []; for line in lines("-") { all += line.split() }; all }
    fn stop() { print("bye", file=stderr); exit(3) }
    """
    module = tl.loads(source)
    assert module.words() == ["a", "b", "c"]
    with pytest.raises(SystemExit, match="3"):
        module.stop()
    assert capsys.readouterr().err == "bye\n"
