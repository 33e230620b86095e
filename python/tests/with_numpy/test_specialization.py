"""When a function is compiled again, and that earlier calls never show in a later one."""

import itertools

import numpy as np
import pytest

import tl_lang as tl


def counts(source, calls):
    f = tl.loads(source).f
    return [(f(*arguments), f.compilations)[1] for arguments in calls]


def test_floats_are_run_time_numbers():
    assert counts("fn f(x, k) => x * k", [(np.ones(2), k) for k in (0.5, 1.0, 2.5)]) == [1, 1, 1]


@pytest.mark.parametrize("values", [[2, 2, 3, 1, 0], ["a", "a", "b", "c", ""], [np.ones(n) for n in (2, 2, 3, 9, 0)]])
def test_what_has_changed_is_a_run_time_value(values):
    assert counts("fn f(x) => x + x", zip(values)) == [1, 1, 2, 2, 2]


def test_each_structure_rank_dtype_bool_and_size_of_one_is_compiled_once():
    kinds = [
        np.ones(2),
        np.ones(1),
        np.ones(2, "f4"),
        np.ones((2, 2)),
        [np.ones(2)],
        {"a": 1},
        None,
        True,
        False,
        1,
        1.0,
    ]
    assert counts("fn f(x) => x", zip(kinds * 2)) == [*range(1, 12), *[11] * 11]


def test_sizes_that_changed_together_may_part():
    calls = [(np.ones(a), np.ones(b)) for a, b in [(2, 2), (3, 3), (4, 4), (4, 5), (6, 2), (7, 7)]]
    assert counts("fn f(x, y) => cat([x, y])", calls) == [1, 2, 2, 3, 3, 3]


def test_only_what_the_function_needs_stays_a_constant():
    f = tl.loads("fn f(x, dim, k) => x.sum(dim) + k").f
    for n, dim in itertools.product(range(2, 12), (0, 1)):
        x = np.arange(2.0 * n * n).reshape(n, 2 * n)
        np.testing.assert_array_equal(f(x, dim, n), x.sum(dim) + n)
    assert f.compilations == 4


def outcome(f, arguments, capsys):
    try:
        return repr(f(*arguments)), capsys.readouterr().out
    except tl.Error as error:
        # An error that a constant shows while compiling comes only after the prints if it is a run-time value.
        capsys.readouterr()
        return str(error)


def sized(*lengths):
    return [(np.arange(float(n)),) for n in lengths]


@pytest.mark.parametrize(
    ("source", "calls"),
    [
        ("fn f(x) => x + ones(3, 1)[:, 0]", sized(3, 1, 4, 3)),
        ('fn f(x) { print("before"); let y = x[1:] + x[:2].sum() + ones(3, 1); print("after"); y }', sized(3, 4, 2)),
        (
            'fn f(x, k) { print("once"); x[:k] + x + rand(1) }',
            [(np.ones(n), k) for n, k in [(2, 2), (3, 3), (3, 1), (3, 2)]],
        ),
        ("fn f(x) => x[1:].squeeze()", sized(3, 4, 2, 1)),
        ("fn f(x) => x[1:].squeeze(0)", sized(2, 3, 4, 2)),
        ('fn f(x) { print("late"); x.reshape(2, -1) }', sized(2, 4, 6, 5)),
        ("fn f(n) => if n > 2 { 1 } else { 2.5 }", [(1,), (2,), (3,), (4,)]),
        ("fn f(x) => if len(x) > 2 { x.sum() } else { 0 }", sized(3, 4, 2, 0)),
        ("fn f(x) { let total = 0; for row in x { total += row }; total }", sized(3, 4, 2, 0, 1)),
        ("fn f(n) { let total = 0; for _ in range(n) { total += 0.5 }; total }", [(3,), (4,), (0,), (1,)]),
        ("fn f(n) => 2 ** n", [(1,), (2,), (-1,), (64,)]),
        ("fn f(x, n) => x ** n", [(np.float32([-1.5, 3]), n) for n in (4, 5, 2, -1, 0)]),
        ("fn f(key) => {a: 1, b: [2]}[key]", [("a",), ("b",), ("c",)]),
        ("fn f(x, p) => dropout(x, p)", [(np.ones(4), p) for p in (0.0, 2.0, 1.0)]),
        ("fn f(x) => x.amax()", sized(2, 3, 0)),
    ],
)
def test_earlier_calls_change_no_result_and_no_error(source, calls, capsys):
    source += "\nfn reset() => seed(0)"
    fresh = [outcome(tl.loads(source).f, arguments, capsys) for arguments in calls]
    m = tl.loads(source)
    assert [m.reset() or outcome(m.f, arguments, capsys) for arguments in calls * 2] == fresh * 2


def test_a_function_reads_its_files_on_each_call(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    m = tl.loads("""
fn data() => load("a.npy") * 2
fn named() => load("a.npz").x
fn text() => if exists("a.txt") { load("a.txt") } else { "absent" }
""")
    for values in ([1.0, 2.0], [3.0, 4.0], [5.0, 6.0, 7.0]):
        np.save("a.npy", values)
        np.savez("a.npz", x=values)
        assert (m.data().tolist(), m.named().tolist()) == ([2 * value for value in values], values)
    assert m.data.compilations == 2
    assert m.text() == "absent"
    for text in "ab":
        (tmp_path / "a.txt").write_text(text)
        assert m.text() == text
    (tmp_path / "a.npy").unlink()
    with pytest.raises(tl.Error, match=r"a\.npy"):
        m.data()
