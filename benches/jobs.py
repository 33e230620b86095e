"""Training steps and numerical jobs of several kernels, for PyTorch. jobs.tl has them for tl, and jobs_in_jax.py for JAX."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, randint, randn

from row import COMPILED, EAGER, Row, Setup
from timing import ROOT, Work
from trees import Tree, moved

Function = Callable[..., Any]
SOURCE = (ROOT / "benches/jobs.tl").read_text()


@dataclass(frozen=True)
class Job:
    inputs: Callable[[], dict[str, Tree]]
    work: Function
    # Whether the job is the gradient of `work` for `w`.
    is_gradient: bool = False
    # torch.compile would unroll a long loop, and does not take an LSTM.
    compiles: bool = True


def weights(*shapes: list[int]) -> list[Tensor]:
    return [randn(shape) * 0.05 for shape in shapes]


def by_autograd(loss: Function, w: list[Tensor], **inputs: Tree) -> Tree:
    """It is faster than torch.func, and reaches PyTorch's fused kernels."""
    with torch.enable_grad():
        w = [part.detach().requires_grad_() for part in w]
        return torch.autograd.grad(loss(w=w, **inputs), w)


# The functions that take `xp`, or other functions, serve PyTorch and JAX alike.
def gpt(norm: Function, attend: Function, gelu: Function, loss: Function, w: Tree, ids: Any, labels: Any) -> Any:
    x = w[0][ids]
    for i in range(4):
        qkv, out, up, down = w[1 + 4 * i : 5 + 4 * i]
        x = x + attend((norm(x) @ qkv).reshape(8, 256, 3, 4, 64)).reshape(8, 256, 256) @ out
        x = x + gelu(norm(x) @ up) @ down
    return loss((norm(x) @ w[0].T).reshape(8 * 256, -1), labels)


def convnet(layer: Function, loss: Function, w: Tree, x: Any, labels: Any) -> Any:
    x = layer(x, w[0], 1)
    x = layer(x + layer(x, w[1], 1), w[2], 2)
    return loss((x + layer(x, w[3], 1)).mean((2, 3)) @ w[4], labels)


def half_layer(silu: Function, x: Any, gate: Any, up: Any, down: Any) -> Any:
    return (silu(x @ gate.T) * (x @ up.T)) @ down.T


def message_passing(add_rows: Function, relu: Function, x: Any, source: Any, target: Any, weight: Any, w: Any) -> Any:
    for _ in range(2):
        x = relu(add_rows(x, target, x[source] * weight[:, None]) @ w)
    return x


def n_body(position: Any, mass: Any) -> Any:
    gaps = position[None] - position[:, None]
    return (gaps * (mass * ((gaps * gaps).sum(-1) + 0.01) ** -1.5)[..., None]).sum(1)


def escape_time(xp: Any, loop: Function, a: Any, b: Any) -> Any:
    def step(_: Any, state: Any) -> Any:
        x, y = state
        inside = x * x + y * y < 4
        return xp.where(inside, x * x - y * y + a, x), xp.where(inside, 2 * x * y + b, y)

    return loop(0, 50, step, (a, b))[0]


def wave(xp: Any, loop: Function, u: Any) -> Any:
    def step(_: Any, state: Any) -> Any:
        old, u = state
        return u, 2 * u - old + 0.1 * (sum(xp.roll(u, shift, dim) for dim in range(3) for shift in (1, -1)) - 6 * u)

    return loop(0, 10, step, (u, u))[1]


def small_ode(xp: Any, sin: Function, loop: Function, w: Any, y: Any) -> Any:
    def slope(y: Any, t: Any) -> Any:
        return xp.tanh(w @ y) - y + sin(t)

    return loop(0, 1000, lambda i, y: y + 0.01 * slope(y + 0.005 * slope(y, 0.01 * i), 0.01 * i + 0.005), y)


def nucleus(xp: Any, ordered: Any) -> Any:
    return xp.where(ordered.cumsum(-1) - ordered < 0.9, ordered, 0).sum(-1)


def gaussian_process(xp: Any, solve_lower: Function, w: Tree, x: Any, y: Any) -> Any:
    distances = ((x[:, None] - x) ** 2).sum(-1)
    lower = xp.linalg.cholesky(xp.exp(w[0] - distances * xp.exp(w[1])) + xp.exp(w[2]) * xp.eye(len(x), dtype=x.dtype))
    return 0.5 * (solve_lower(lower, y) ** 2).sum() + xp.log(lower.diagonal()).sum()


def svd(xp: Any, x: Any) -> Any:
    u, s, vh = xp.linalg.svd(x, full_matrices=False)
    return u[:, :8] * s[:8] @ vh[:8]


def spectral_step(xp: Any, u: Any) -> Any:
    laplacian = xp.fft.fftfreq(256)[:, None] ** 2 + xp.fft.rfftfreq(256) ** 2
    return xp.fft.irfft2((xp.fft.rfft2(u) - 0.1 * laplacian * xp.fft.rfft2(u * u * u - u)) / (1 + laplacian**2))


def per_sample_gradients(func: Any, layer: Function, loss: Function, w: Tree, x: Any, labels: Any) -> Any:
    def of_one(w: Tree, x: Any, label: Any) -> Any:
        return loss(layer(layer(x[None], w[0]), w[1]).reshape(1, -1) @ w[2], label[None])

    return func.vmap(func.grad(of_one), (None, 0, 0))(w, x, labels)


def loop(start: int, stop: int, step: Function, state: Tree) -> Tree:
    for i in range(start, stop):
        state = step(i, state)
    return state


def attend(qkv: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(*qkv.permute(2, 0, 3, 1, 4), is_causal=True).transpose(1, 2)


def normalized_layer(x: Tensor, w: Tensor, stride: int) -> Tensor:
    return F.silu(F.batch_norm(F.conv2d(x, w, stride=stride, padding=1), None, None, training=True))


def lstm(w: Tree, x: Tensor) -> Tensor:
    start = torch.zeros(1, 32, 128)
    return torch.lstm(x, (start, start), w, False, 1, 0.0, True, False, False)[0].square().sum()


def upsampling(x: Tensor, skip: Tensor, w: Tensor) -> Tensor:
    return F.conv2d(F.silu(F.group_norm(torch.cat([F.interpolate(x, scale_factor=2, mode="bilinear"), skip], 1), 8)), w)


JOBS = {
    "gpt_training": Job(
        lambda: {
            "w": weights([2048, 256], *[[256, 768], [256, 256], [256, 1024], [1024, 256]] * 4),
            "ids": randint(2048, [8, 256]),
            "labels": randint(2048, [2048]),
        },
        partial(gpt, lambda x: F.layer_norm(x, [256]), attend, partial(F.gelu, approximate="tanh"), F.cross_entropy),
        is_gradient=True,
    ),
    "convnet_training": Job(
        lambda: {
            "w": weights([32, 3, 3, 3], [32, 32, 3, 3], [64, 32, 3, 3], [64, 64, 3, 3], [64, 10]),
            "x": randn(64, 3, 32, 32),
            "labels": randint(10, [64]),
        },
        partial(convnet, normalized_layer, F.cross_entropy),
        is_gradient=True,
    ),
    "lstm_training": Job(
        lambda: {"w": weights([512, 64], [512, 128]), "x": randn(100, 32, 64)}, lstm, is_gradient=True, compiles=False
    ),
    "half_layer": Job(
        lambda: {
            name: (randn(shape) * 0.05).bfloat16()
            for name, shape in {"x": [512, 1024], "gate": [2816, 1024], "up": [2816, 1024], "down": [1024, 2816]}.items()
        },
        partial(half_layer, F.silu),
    ),
    "message_passing": Job(
        lambda: {
            **{name: randint(50_000, [500_000]) for name in ("source", "target")},
            "x": randn(50_000, 64),
            "weight": randn(500_000),
            "w": randn(64, 64) / 8,
        },
        partial(message_passing, lambda x, at, rows: torch.zeros_like(x).index_add_(0, at, rows), torch.relu),
    ),
    "n_body": Job(lambda: {"position": randn(2048, 3), "mass": randn(2048)}, n_body),
    # These orbits settle, so that rounding does not decide the result.
    "escape_time": Job(
        lambda: {"a": 0.1 * torch.rand(512, 512) - 0.3, "b": 0.1 * torch.rand(512, 512) + 0.2},
        partial(escape_time, torch, loop),
        compiles=False,
    ),
    "wave": Job(lambda: {"u": randn(128, 128, 128)}, partial(wave, torch, loop), compiles=False),
    "small_ode": Job(
        lambda: {"w": randn(32, 32) * 0.1, "y": randn(32)}, partial(small_ode, torch, math.sin, loop), compiles=False
    ),
    "upsampling": Job(
        lambda: {"x": randn(4, 64, 64, 64), "skip": randn(4, 64, 128, 128), "w": randn(32, 128, 1, 1)}, upsampling
    ),
    "nucleus": Job(
        lambda: {"logits": randn(8, 50_000)},
        lambda logits: nucleus(torch, torch.softmax(logits * 3, -1).sort(-1, descending=True).values),
    ),
    "gaussian_process": Job(
        lambda: {"w": list(torch.zeros(3).double()), "x": randn(1000, 2).double(), "y": randn(1000, 1).double()},
        partial(gaussian_process, torch, partial(torch.linalg.solve_triangular, upper=False)),
        is_gradient=True,
    ),
    "svd": Job(lambda: {"x": randn(2000, 256) * 0.97 ** torch.arange(256)}, partial(svd, torch), compiles=False),
    "spectral_step": Job(lambda: {"u": randn(256, 256)}, partial(spectral_step, torch), compiles=False),
    "per_sample_gradients": Job(
        lambda: {
            "w": weights([16, 1, 3, 3], [32, 16, 3, 3], [32 * 6 * 6, 10]),
            "x": randn(256, 1, 28, 28),
            "labels": randint(10, [256]),
        },
        partial(per_sample_gradients, torch.func, lambda x, w: F.conv2d(x, w, stride=2).relu(), F.cross_entropy),
    ),
}


def job_row(name: str, setup: Setup) -> Row:
    job = JOBS[name]
    inputs, functions = setup.share(name, job.inputs()), {EAGER: job.work}
    if job.compiles:
        torch.compiler.reset()
        functions[COMPILED] = setup.compiled(lambda **named: job.work(**named))
    peers: dict[str, Work] = {
        who: partial(by_autograd, work, **inputs) if job.is_gradient else partial(work, **inputs)
        for who, work in functions.items()
    }
    source = SOURCE + f'let inputs = load("{name}.safetensors")\nfn work() => {name}(inputs)\n'
    if name == "half_layer":
        return Row(source, peers, partial(job.work, **moved(inputs, torch.float32)), is_bf16=True, inputs=inputs)
    # The sums of many terms are large, and an element near zero has their absolute error.
    return Row(source, peers, peers[EAGER], tolerance=1e-2, inputs=inputs)


JOB_ROWS: dict[str, Callable[[Setup], Row]] = {name: partial(job_row, name) for name in JOBS}
