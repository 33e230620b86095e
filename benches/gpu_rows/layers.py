"""What several models share: made-up weights, and layers in PyTorch."""

from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from row import edited
from trees import Tree


def program(name: str) -> str:
    return Path(__file__).with_name(f"{name}.tl").read_text()


def with_local_files(source: str, repository: str) -> str:
    """An example that reads its model from the working folder, and has no tokenizer."""
    lines = edited(source, {f"hf://{repository}": "."}).splitlines(keepends=True)
    return "".join(line for line in lines if "tokenizer(" not in line)


def pinned(x: Tensor, device: str) -> Tensor:
    return x.pin_memory() if device == "cuda" else x


def random_dense(inputs: int, outputs: int) -> dict[str, Tensor]:
    """The scale keeps activations near 1."""
    return {"weight": torch.randn(outputs, inputs) * inputs**-0.5, "bias": torch.randn(outputs) * 0.1}


def random_norm(width: int, gain: float = 1) -> dict[str, Tensor]:
    return {"weight": gain * (1 + 0.1 * torch.randn(width)), "bias": gain * 0.1 * torch.randn(width)}


def dense(p: Tree, x: Tensor) -> Tensor:
    return F.linear(x, p["weight"], p["bias"])


def layer_norm(p: Tree, x: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, x.shape[-1:], p["weight"], p["bias"], eps)


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


def causal_mask(positions: Tensor, cache: Tree) -> Tensor:
    """What the queries at these positions add to their scores for a cache's keys."""
    is_hidden = torch.arange(cache["k"].shape[2], device=positions.device) > positions[:, None]
    return torch.zeros_like(is_hidden, dtype=cache["k"].dtype).masked_fill(is_hidden, -torch.inf)


def cached_attention(cache: Tree, positions: Tensor, mask: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Attention over a whole cache under a mask. Every step then has the same shapes, as CUDA graphs need."""
    cache["k"][:, :, positions], cache["v"][:, :, positions] = k, v
    return F.scaled_dot_product_attention(q, cache["k"], cache["v"], mask)


def mark_static(tensors: list[Tensor]) -> None:
    """Lets a CUDA graph use these tensors where they are. It would otherwise copy them for each call."""
    for x in tensors:
        torch._dynamo.mark_static_address(x)
