"""PyTorch's tensors, autograd and compiler."""

import gc
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.testing import assert_close

import tl_lang as tl

ROOT = Path(__file__).parents[3]
SOURCE = """
let table = arange(3.0)
fn same(x) => x
fn twice(x) => x * 2
fn layer(p, x, eps=1e-5, name=none) => {y: gelu(layer_norm(x @ p.w, [p.w.shape[1]], eps=eps)), rows: len(x), name}
fn many(x, unused, k) => [x.argmax(), x.sin() * k, x, (x * x).sum(), table, x[1:]]
fn recurrent(w, xs) {
    let h = zeros_like(xs[0])
    for x in xs { h = tanh(h @ w + x); if h.sum() > 0 { h[0] = h[1] * 2 } }
    h
}
fn noisy(x, path=none) {
    print("forward")
    if path != none { save(path, x) }
    let y = dropout(x, 0.5)
    for _ in range(2) { y = y * rand(x.shape) }
    y
}
fn positive(x) => x[x > 0]
fn total(x) => [x * 2, x.sum().item()]
fn scaled(x, k) => cat([x, x * k])
fn strided(x) => x[::2] * 2
fn noise() => rand(2)
"""


@pytest.fixture
def m():
    torch.manual_seed(0)
    torch.compiler.reset()
    return tl.loads(SOURCE)


def leaf(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def traced(f, **options):
    """All of `torch.compile` but its code generator, which takes seconds and does not look inside an operator."""
    return torch.compile(f, backend="aot_eager", **{"fullgraph": True, **options})


def layer(w, x, eps=1e-5):
    return F.gelu(F.layer_norm(x @ w, [w.shape[1]], eps=eps))


def test_tensors_pass_both_ways(m):
    x = torch.arange(24.0).reshape(4, 6)
    negated = torch.complex(x, x).conj().imag
    for view in (x, x.T, x[1:, ::2], x[0].expand(3, 6), x[:0], x[1, 2], x.bfloat16(), x.half(), x.int(), negated):
        assert_close(m.twice(view), view * 2, rtol=0, atol=0)
    m.same(x).zero_()
    assert x.sum() == 276
    assert [type(it) for it in m.same([1, x, np.ones(1)])[1:]] == [torch.Tensor] * 2
    assert [type(it) for it in m.same([np.ones(1), x])] == [np.ndarray] * 2
    for refused in (x.to_sparse(), x.to("meta"), x.cfloat()):
        with pytest.raises(tl.Error, match="cannot be passed to tl"):
            m.same(refused)


def test_gradients_are_pytorchs(m):
    w, b = leaf(4, 8), np.ones((5, 4))[::-1]
    for rows in (5, 6, 7, 1):
        x = leaf(rows, 4)
        result, expected = m.layer({"w": w, "b": b}, x, eps=0.1 / rows, name="s"), layer(w, x, 0.1 / rows)
        assert (result["rows"], result["name"]) == (rows, "s")
        slope = torch.randn_like(expected)
        assert_close(torch.autograd.grad(result["y"], [w, x], slope), torch.autograd.grad(expected, [w, x], slope))
    assert m.layer.compilations == 6
    with torch.no_grad():
        assert not m.twice(w).requires_grad


def test_a_tangent_is_not_dropped_in_silence(m):
    with forward_ad.dual_level(), pytest.raises(tl.Error, match="forward-mode"):
        m.twice(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def test_gradcheck(m):
    x, unused = leaf(3), leaf(2)
    assert torch.autograd.gradcheck(lambda x, unused: m.many(x, unused, 3)[1:4], (x, unused))
    assert torch.autograd.gradcheck(lambda x: m.many(x, None, 0.5)[5], (x,))
    assert torch.autograd.gradcheck(m.recurrent, (leaf(3, 3), leaf(4, 3)))
    assert torch.autograd.gradcheck(m.positive, (leaf(6),))
    assert torch.autograd.gradgradcheck(lambda w, x: m.layer({"w": w}, x)["y"], (leaf(2, 3), leaf(2, 2)))


def test_a_call_is_a_registered_operator(m):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        m.twice(leaf(2)).sum().backward()
    assert {"tl::call", "tl::vjp"} <= {event.name for event in profile.events()}
    form = '[[[{"w": "t"}, "t"], {"eps": "f"}]]'
    torch.library.opcheck(torch.ops.tl.call, (m.layer._key, form, [leaf(3, 4), leaf(2, 3)], [], [0.1]))


@pytest.mark.parametrize("wrap", [lambda f: f, traced], ids=["eager", "traced"])
def test_the_backward_pass_has_the_same_draws_and_no_effects(m, wrap, capsys, tmp_path):
    x, path = leaf(100, dtype=torch.float32), tmp_path / "x.npy"
    name = str(path)
    first, second = wrap(lambda x: [m.noisy(x, name), m.noisy(x, name), m.noisy(x)][:2])(x)
    path.unlink()
    assert not torch.equal(first, second)
    for y in (second, first):
        assert_close(torch.autograd.grad(y.sum(), x, retain_graph=True)[0] * x, y)
    assert capsys.readouterr().out == "forward\n" * 3 and not path.exists()
    # Nor has it moved the generator.
    without = tl.loads(SOURCE)
    assert [without.noisy(x.detach()) for _ in range(3)] and without.noise().tolist() == m.noise().tolist()


def test_the_backward_pass_outlives_the_module_and_sees_a_changed_argument():
    x, other = leaf(2), leaf(2).clone()
    y, stale = tl.loads(SOURCE).twice(x), tl.loads(SOURCE).twice(other)
    gc.collect()
    y.sum().backward()
    assert x.grad.tolist() == [2, 2]
    other += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        stale.sum().backward()


def test_torch_compile_makes_one_graph_with_gradients(m):
    def loss(w, x):
        result = m.layer({"w": w}, x.tanh())
        return result["y"].square().sum() / result["rows"]

    w, x = leaf(4, 8), leaf(5, 4)
    ours, theirs = torch.compile(loss, fullgraph=True)(w, x), layer(w, x.tanh()).square().sum() / 5
    assert_close([ours, *torch.autograd.grad(ours, [w, x])], [theirs, *torch.autograd.grad(theirs, [w, x])])


def test_a_graph_keeps_its_dynamic_sizes(m):
    f = traced(lambda x, k: m.scaled(x, k).sum() + m.layer({"w": x[None]}, x[:, None])["rows"])
    for n in range(3, 9):
        x = leaf(n)
        with torch.compiler.set_stance("fail_on_recompile" if n > 4 else "default"):
            y = f(x, n)
        assert_close([y, *torch.autograd.grad(y, x)], [x.sum() * (n + 1) + n, torch.full_like(x, n + 1)])
    halves = traced(m.strided, dynamic=True)
    assert [len(halves(torch.ones(n))) for n in (4, 7)] == [2, 4]


def test_what_only_the_run_can_tell_breaks_the_graph(m):
    f = traced(
        lambda x: m.positive(x).sum() * m.total(x)[1] + len(m.noise()) * len(m.same([x, "a"])[1]), fullgraph=False
    )
    for values, expected in [([1.0, -2.0, 3.0], 10), ([1.0, 2.0, 3.0], 38)]:
        x = torch.tensor(values, requires_grad=True)
        y = f(x)
        assert y == expected
        assert_close(torch.autograd.grad(y, x)[0], (x > 0) * x.sum())


def test_an_error_under_torch_compile_has_its_message(m):
    with pytest.raises(tl.Error, match=r"\[5, 3\]"):
        traced(lambda w, x: m.layer({"w": w}, x), fullgraph=False)(torch.ones(4, 8), torch.ones(5, 3))


def test_a_data_loader_forks_with_a_module_in_use(script):
    printed = script("""
        import torch

        f = tl.loads("fn f(x) => (x * 2).mean()", threads=2).f

        class Data(torch.utils.data.Dataset):
            def __len__(self):
                return 6

            def __getitem__(self, index):
                return f(torch.full([1 << 18], float(index)))

        loader = torch.utils.data.DataLoader(Data(), 3, num_workers=1, multiprocessing_context="fork", timeout=60)
        print(Data()[1].item(), *(batch.tolist() for batch in loader))
    """)
    assert printed == "2.0 [0.0, 2.0, 4.0] [6.0, 8.0, 10.0]\n"


def test_two_processes_train_the_weights_that_one_does(tmp_path):
    def train(processes):
        out = tmp_path / f"{processes}.pt"
        launch = [Path(sys.executable).with_name("torchrun"), f"--nproc-per-node={processes}", "--rdzv-backend=c10d"]
        loopback = ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command = [*launch, *loopback, ROOT / "examples/distributed/train.py", "--steps=51", f"--out={out}"]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=200, check=False)
        assert done.returncode == 0, done.stderr
        return torch.load(out), [float(line.split()[-1]) for line in done.stdout.splitlines()]

    (one, [first, last]), (two, _) = train(1), train(2)
    assert last < first / 2 and len(one) == 3
    assert_close(two, one, rtol=1e-4, atol=1e-5)


def test_the_manuals_code_runs(manual):
    assert (manual("docs/python.md"), manual("README.md")) == (3, 1)


def test_the_backward_pass_sees_the_files_of_the_forward_pass(tmp_path):
    path = tmp_path / "w.npy"
    np.save(path, np.float32([2, 3]))
    x = torch.ones(2, requires_grad=True)
    y = tl.loads("fn f(x, path) => (x * load(path, like=f32[2])).sum()").f(x, str(path))
    np.save(path, np.float32([7, 7]))
    y.backward()
    assert x.grad.tolist() == [2, 3]
