"""Single operations in bf16 that run on tensor cores: a large product, and causal attention both ways."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from row import COMPILED, EAGER, Row, Setup
from timing import Work
from trees import Tree, moved

ATTENTION = "attention(x[0], x[1], x[2], causal=true)"
Function = Callable[..., Tensor]


def forward(function: Function, x: list[Tensor]) -> Tree:
    return function(*x)


def backward(function: Function, x: list[Tensor]) -> Tree:
    """The last tensor is the gradient of the result."""
    operands = [operand.detach().requires_grad_() for operand in x[:-1]]
    with torch.enable_grad():
        return torch.autograd.grad(function(*operands), operands, x[-1])


def bf16_row(
    setup: Setup,
    body: str,
    shapes: list[list[int]],
    operations: float,
    function: Function,
    run: Callable[[Function, list[Tensor]], Tree] = forward,
) -> Row:
    """`body` is the same work in tl, on a list `x` of random tensors."""
    x = setup.share("inputs", [torch.randn(shape).bfloat16() for shape in shapes])
    source = f'@cuda let x = load("inputs.safetensors")\nfn work() => {body}\n'
    peers: dict[str, Work] = {EAGER: partial(run, function, x), COMPILED: partial(run, setup.compiled(function), x)}
    amount = (operations / 1e12, "TFLOP/s")
    return Row(source, peers, lambda: run(function, moved(x, torch.float32)), is_bf16=True, amount=amount)


def product_row(setup: Setup) -> Row:
    side = setup.size(8192, 128)
    row = bf16_row(setup, "linear(x[0], x[1])", [[side, side]] * 2, 2 * side**3, lambda x, w: F.linear(x, w))
    return replace(row, variants={"without cuBLAS": setup.tl.without_cublas()})


def attention_sizes(setup: Setup) -> tuple[list[int], int]:
    """The shape of the queries, keys and values, and the operations of two products whose causal halves count."""
    shape = batch, heads, length, width = setup.size([4, 16, 4096, 128], [1, 2, 64, 64])
    return shape, 2 * batch * heads * length * length * width


def attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def attention_forward_row(setup: Setup) -> Row:
    shape, operations = attention_sizes(setup)
    return bf16_row(setup, ATTENTION, [shape] * 3, operations, attention)


def attention_backward_row(setup: Setup) -> Row:
    """The forward pass is timed too. The backward pass has five products to its two."""
    shape, operations = attention_sizes(setup)
    body = f"grad(fn(x, upstream) => ({ATTENTION} * upstream).sum())(x[:3], x[3])"
    return bf16_row(setup, body, [shape] * 4, 3.5 * operations, attention, backward)
