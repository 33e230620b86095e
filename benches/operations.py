"""Single operations beside eager PyTorch. Each expression reads the same in both languages."""

import statistics
from functools import partial

import torch
import torch.nn.functional as F

from timing import Tl, best_of, milliseconds, peer, print_heading, print_row
from trees import save

EXPRESSIONS = [
    "x + x[0]",
    "x.T.contiguous()",
    "x.sum()",
    "x.sum(0)",
    "x.argmax(1)",
    "x.cumsum(1)",
    "x.var(1)",
    "softmax(x, 0)",
    "softmax(short, 1)",
    "layer_norm(short, [64])",
    "log_softmax(classes, 1)",
    "gelu(x)",
    "sigmoid(x)",
    "x.abs() ** 1.7",
    "atan2(x, x[0])",
    "x % 0.3",
    "doubles.exp()",
    "doubles.tanh()",
    "doubles.abs().log()",
    "doubles.sin()",
    "where(x > 0, x, 0.1 * x)",
    "x.tril()",
    "x.gather(1, ids)",
    "x[ids[0]]",
    "ids % 7 + ids // 7",
    "x.bfloat16()",
    "cat([x, x], 1)",
    "rand(1024, 1024)",
    "randn(1024, 1024)",
    "dropout(x, 0.1)",
    "x[:64].sort(1).values",
    "x.topk(5, 1).values",
    "max_pool2d(images, 3, 2, 1)",
    "conv2d(images, filters, padding=1, groups=32)",
    'interpolate(images, scale_factor=2, mode="bilinear")',
]


def inputs() -> dict[str, torch.Tensor]:
    return {
        "x": torch.randn(1024, 1024),
        "doubles": torch.randn(1024, 1024, dtype=torch.float64),
        "ids": torch.randint(1024, [1024, 1024]),
        "short": torch.randn(16384, 64),
        "classes": torch.randn(100_000, 10),
        "images": torch.randn(8, 32, 64, 64),
        "filters": torch.randn(32, 1, 3, 3),
    }


def print_operations(tl: Tl, rounds: int) -> None:
    tensors = inputs()
    save(tensors, tl.folder / "operations.safetensors")
    loads = "".join(f'let {name} = load("operations.safetensors").{name}\n' for name in tensors)
    names = {**vars(torch), **vars(F), **tensors}
    print_heading("Operation", "tl, ms", "PyTorch, ms", "Ratio")
    ratios = []
    for expression in EXPRESSIONS:
        ours, theirs = f"{loads}fn work() => {expression}", partial(eval, compile(expression, "", "eval"), names)
        best = best_of(rounds, {"tl": tl.contender(ours), "PyTorch": peer(theirs)})
        ratios.append(best["PyTorch"] / best["tl"])
        print_row(f"`{expression}`", milliseconds(best["tl"]), milliseconds(best["PyTorch"]), f"{ratios[-1]:.2f}")
    print_row("geometric mean", "", "", f"{statistics.geometric_mean(ratios):.2f}")
