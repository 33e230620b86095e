"""The rows of both benchmarks: one piece of work each, for tl and for PyTorch. The kernels' tl is in workloads.tl."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import safetensors.torch
import torch
import torch.nn.functional as F
from torch import Tensor

from timing import ROOT, Tl, Work

GPT2 = "openai-community/gpt2"
PROMPT = range(1000, 1016)
NEW_TOKENS = 48
SWEEPS, STEPS = 20, 2000


@dataclass
class Row:
    # Defines `work()`.
    source: str
    peers: dict[str, Work]
    inputs: dict[str, Tensor] = field(default_factory=dict)
    # What `work()` has to give.
    results: list[Tensor] = field(default_factory=list)
    model: Any = None

    def check(self, tl: Tl) -> None:
        """Raises unless tl's results are the peer's."""
        tl.run(f'{self.source}\nsave("results.safetensors", leaves(work()))\n')
        got = safetensors.torch.load_file(tl.folder / "results.safetensors")
        for place, wanted in enumerate(self.results):
            torch.testing.assert_close(got[str(place)], wanted.cpu(), rtol=1e-3, atol=1e-3)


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
        lambda x, skip, gain, b: F.layer_norm(x + skip, [768], gain, b),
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


def kernel_row(name: str, tl: Tl, device: str) -> Row:
    shapes, work = KERNELS[name]
    inputs = {key: torch.randn(shape) for key, shape in shapes.items()}
    safetensors.torch.save_file(inputs, tl.folder / f"{name}.safetensors")
    inputs = {key: x.to(device) for key, x in inputs.items()}
    peers: dict[str, Work] = {"PyTorch": partial(work, **inputs)}
    # torch.compile would unroll all the iterations.
    if name != "tiny_steps":
        torch.compiler.reset()
        peers["torch.compile"] = partial(torch.compile(lambda **named: work(**named), dynamic=False), **inputs)
    source = (ROOT / "benches/workloads.tl").read_text()
    source += f'let inputs = load("{name}.safetensors").to(zeros(0).device)\nfn work() => {name}(inputs)\n'
    results = work(**inputs)
    return Row(source, peers, inputs, [results] if torch.is_tensor(results) else list(results))


def example(name: str, end: str) -> str:
    """An example's definitions, which are all that comes before `end`."""
    return (ROOT / "examples" / name).read_text().split(end)[0]


def gpt2_source(tokens: int) -> str:
    work = f"fn work() => generate(arange({PROMPT.start}, {PROMPT.stop}), {tokens})\n"
    return example("gpt2.tl", "let prompt =") + work


def gpt2_row(_: Tl, device: str) -> Row:
    from transformers import AutoModelForCausalLM

    model, ids = AutoModelForCausalLM.from_pretrained(GPT2).eval().to(device), torch.tensor([PROMPT], device=device)
    lengths = {"min_new_tokens": NEW_TOKENS, "max_new_tokens": NEW_TOKENS}
    work = partial(model.generate, ids, attention_mask=torch.ones_like(ids), do_sample=False, pad_token_id=0, **lengths)
    return Row(gpt2_source(NEW_TOKENS), {"transformers": work}, results=[work()[0, len(PROMPT) :]], model=model)


def minilm_row(_: Tl, device: str) -> Row:
    from transformers import AutoModel

    model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval().to(device)
    ids = torch.arange(1000, 2024, device=device).reshape(8, 128)
    source = example("minilm.tl", "let sentences =") + "fn work() => embed(arange(1000, 2024).reshape(8, 128))\n"
    results = [F.normalize(model(ids).last_hidden_state.mean(1))]
    return Row(source, {"transformers": partial(model, ids)}, {"ids": ids}, results, model)


def resnet18_row(_: Tl, device: str) -> Row:
    """The peer has the same layers with random weights, so the results are not compared."""
    from transformers import ResNetConfig, ResNetForImageClassification

    sizes = {"depths": [2] * 4, "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    model = ResNetForImageClassification(ResNetConfig(layer_type="basic", return_dict=False, **sizes)).eval().to(device)
    x = torch.randn(4, 3, 224, 224, device=device)
    source = example("resnet18.tl", "let path =") + "let batch = randn(4, 3, 224, 224)\nfn work() => classify(batch)\n"
    return Row(source, {"PyTorch": partial(model, x)}, {"x": x}, model=model)


ROWS: dict[str, Callable[[Tl, str], Row]] = {
    **{name: partial(kernel_row, name) for name in KERNELS},
    "gpt2": gpt2_row,
    "minilm": minilm_row,
    "resnet18": resnet18_row,
}
