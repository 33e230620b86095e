"""The work that the CPU's and the GPU's benchmarks share. The kernels' tl is in workloads.tl."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from row import COMPILED, EAGER, Row, Setup, example
from timing import ROOT, Work
from trees import leaves

GPT2, MINILM = "openai-community/gpt2", "sentence-transformers/all-MiniLM-L6-v2"
PROMPT = range(1000, 1016)
NEW_TOKENS = 48
# The shapes of the inputs of `minilm` and `resnet18`.
SENTENCES, IMAGES = [8, 128], [4, 3, 224, 224]
SWEEPS, STEPS = 20, 2000


# The functions that take `xp` serve PyTorch and JAX alike.
def adam_update(xp: Any, w: Any, g: Any, m: Any, v: Any) -> Any:
    m, v = 0.9 * m + 0.1 * g, 0.999 * abs(v) + 0.001 * g * g
    return w - 0.001 * m / (xp.sqrt(v) + 1e-8), m, v


def swing(xp: Any, x: Any, v: Any) -> tuple[Any, Any]:
    v = v - 0.001 * xp.sin(x)
    return x + 0.001 * v, v


def neighbours(u: Any) -> Any:
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def distances(points: Any, centres: Any) -> Any:
    return ((points[:, None] - centres[None]) ** 2).sum(-1)


def training_step(grad: Any, relu: Any, loss: Any, x: Any, labels: Any, w0: Any, w1: Any, w2: Any) -> list[Any]:
    def objective(w: list[Any]) -> Any:
        return loss(relu(relu(x @ w[0] * 0.04) @ w[1] * 0.04) @ w[2] * 0.04, labels.argmax(1))

    # The step is large enough for a wrong gradient to show.
    return [w - 50 * g for w, g in zip([w0, w1, w2], grad(objective)([w0, w1, w2]), strict=True)]


def heat(u: Tensor) -> Tensor:
    u = u.clone()
    for _ in range(SWEEPS):
        u[1:-1, 1:-1] = neighbours(u)
    return u


def tiny_steps(x: Tensor, v: Tensor) -> Tensor:
    for _ in range(STEPS):
        x, v = swing(torch, x, v)
    return x


def windows(series: Tensor) -> Tensor:
    return series.unfold(0, 50, 1).mT.flatten(1)


# The shapes of the inputs, and the work.
KERNELS: dict[str, tuple[dict[str, list[int]], Callable[..., Any]]] = {
    "windows": (
        {"series": [1_000_000, 10], "w": [16, 500], "b": [16]},
        lambda series, w, b: F.linear(windows(series), w, b),
    ),
    "bias_gelu": (
        {"x": [4096, 3072], "gain": [3072], "b": [3072]},
        lambda x, gain, b: F.gelu(x * gain + b, approximate="tanh"),
    ),
    "masked_softmax": (
        {"x": [12, 1024, 1024], "mask": [1024, 1024]},
        lambda x, mask: torch.softmax(x * 0.125 + mask, -1),
    ),
    "residual_norm": (
        {"x": [8192, 768], "skip": [8192, 768], "gain": [768], "b": [768]},
        lambda x, skip, gain, b: F.layer_norm(x + skip, gain.shape, gain, b),
    ),
    "adam_update": ({name: [4_000_000] for name in "wgmv"}, partial(adam_update, torch)),
    "nearest_centre": (
        {"points": [20_000, 32], "centres": [64, 32]},
        lambda points, centres: distances(points, centres).amin(1),
    ),
    "heat": ({"u": [1024, 1024]}, heat),
    "tiny_steps": ({"x": [64], "v": [64]}, tiny_steps),
    "square_product": ({"a": [1024, 1024], "b": [1024, 1024]}, lambda a, b: a @ b),
    "causal_attention": (
        {name: [1, 12, 1024, 64] for name in "qkv"},
        lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    ),
    "training_step": (
        {"x": [128, 784], "labels": [128, 10], "w0": [784, 512], "w1": [512, 512], "w2": [512, 10]},
        partial(training_step, torch.func.grad, torch.relu, F.cross_entropy),
    ),
}


def kernel_row(name: str, setup: Setup) -> Row:
    shapes, work = KERNELS[name]
    # A rehearsal leaves the 500 elements of a window as they are.
    shapes = {key: [setup.size(n, 64) if n > 500 else n for n in shape] for key, shape in shapes.items()}
    inputs = setup.share(name, {key: torch.randn(shape) for key, shape in shapes.items()})
    peers: dict[str, Work] = {EAGER: partial(work, **inputs)}
    # torch.compile would unroll all the iterations.
    if name != "tiny_steps":
        torch.compiler.reset()
        peers[COMPILED] = partial(setup.compiled(lambda **named: work(**named)), **inputs)
    source = (ROOT / "benches/workloads.tl").read_text()
    source += f'let inputs = load("{name}.safetensors").to(zeros(0).device)\nfn work() => {name}(inputs)\n'
    # The least traffic is one reading of the inputs and one writing of the results for each pass over them.
    traffic = sum(x.nbytes for x in leaves([inputs, work(**inputs)])) * (SWEEPS if name == "heat" else 1)
    return Row(source, peers, peers[EAGER], amount=(traffic / 1e9, "GB/s"), inputs=inputs)


KERNEL_ROWS: dict[str, Callable[[Setup], Row]] = {name: partial(kernel_row, name) for name in KERNELS}


def gpt2_source(tokens: int) -> str:
    work = f"fn work() => generate(arange({PROMPT.start}, {PROMPT.stop}), {tokens})\n"
    return example("gpt2.tl", "let prompt =") + work


def minilm_source(ids: str) -> str:
    return example("minilm.tl", "if is_main") + f"let batch = {ids}\nfn work() => embed(batch)\n"


def resnet18_source(images: str) -> str:
    return example("resnet18.tl", "if is_main") + f"let batch = {images}\nfn work() => classify(batch)\n"
