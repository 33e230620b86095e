"""Decoding one sequence with a model of Llama 3 8B's shape in bf16. llama.tl is the same in tl.

The tokens are given, since in bf16 two right implementations soon choose different ones and cannot be compared.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gpu_rows.layers import cached_attention, causal_mask, mark_static, program
from row import COMPILED, EAGER, Row, Setup
from timing import Work
from trees import Tree, leaves, moved

EPS, ROPE_BASE = 1e-5, 500_000.0


@dataclass(frozen=True)
class Config:
    layers: int = 32
    heads: int = 32
    kv_heads: int = 8
    head_width: int = 128
    hidden: int = 14336
    vocabulary: int = 128256
    # The positions that the cache holds at the start.
    context: int = 512
    tokens: int = 32


def made_up_model(c: Config, device: str) -> tuple[Tree, Tree]:
    """The weights, and the layers' caches."""
    width, kv_width = c.heads * c.head_width, c.kv_heads * c.head_width

    def made_up(seed: int, rows: int, columns: int, scale: float) -> Tensor:
        """Quadratic residues look random. Those from -127 to 127 have a standard deviation of 73.6."""
        i = torch.arange(rows * columns, device=device).add_(seed * 7919)
        residues = i.mul_(i).remainder_(1000003).remainder_(255).sub_(127)
        return residues.float().mul_(scale / 73.6).bfloat16().reshape(rows, columns)

    def matrix(seed: int, rows: int, columns: int) -> Tensor:
        return made_up(seed, rows, columns, columns**-0.5)

    def gain(seed: int) -> Tensor:
        return 1 + made_up(seed, 1, width, 0.1)[0]

    def history(seed: int) -> Tensor:
        rows = c.kv_heads * (c.context + c.tokens)
        # The clone is no view, which torch.compile would have to update through its base.
        return made_up(seed, rows, c.head_width, 1).reshape(1, c.kv_heads, -1, c.head_width).clone()

    def layer(seed: int) -> Tree:
        rows = {"q": width, "k": kv_width, "v": kv_width, "out": width, "gate": c.hidden, "up": c.hidden}
        p = {name: matrix(seed + place, count, width) for place, (name, count) in enumerate(rows.items())}
        return p | {
            "down": matrix(seed + 6, width, c.hidden),
            "attention_gain": gain(seed + 7),
            "mlp_gain": gain(seed + 8),
        }

    *seeds, last = range(0, 16 * (c.layers + 1), 16)
    w = {"words": made_up(last, c.vocabulary, width, 1), "head": matrix(last + 1, c.vocabulary, width)}
    caches = [{"k": history(seed + 9), "v": history(seed + 10)} for seed in seeds]
    return w | {"last_gain": gain(last + 2), "layers": [layer(seed) for seed in seeds]}, caches


def step(w: Tree, inputs: Tree, caches: Tree, token: Tensor, position: Tensor) -> Tensor:
    """The logits, computed in the caches' dtype."""
    dtype, (_, kv_heads, _, head_width) = caches[0]["k"].dtype, caches[0]["k"].shape
    cos, sin, mask = inputs["cos"][position], inputs["sin"][position], causal_mask(position, caches[0])

    def rotate(x: Tensor) -> Tensor:
        a, b = x.float().chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(dtype)

    def norm(x: Tensor, gain: Tensor) -> Tensor:
        return F.rms_norm(x, gain.shape, gain.to(dtype), EPS)

    x = w["words"][token].to(dtype)
    for stored, cache in zip(w["layers"], caches, strict=True):
        p = stored if dtype == torch.bfloat16 else moved(stored, dtype)
        h = norm(x, p["attention_gain"])
        # The heads that share a key act as several queries of one head, which every attention kernel can take.
        q, k, v = [F.linear(h, p[name]).reshape(1, kv_heads, -1, head_width) for name in "qkv"]
        x = x + F.linear(cached_attention(cache, position, mask, rotate(q), rotate(k), v).reshape(1, -1), p["out"])
        h = norm(x, p["mlp_gain"])
        x = x + F.linear(F.silu(F.linear(h, p["gate"])) * F.linear(h, p["up"]), p["down"])
    return F.linear(norm(x, w["last_gain"]), w["head"].to(dtype))


def llama_row(setup: Setup) -> Row:
    c = setup.size(Config(), Config(2, 4, 2, 32, 192, 256, 13, 3))
    setup.share_config(**asdict(c), eps=EPS)
    w, caches = made_up_model(c, setup.device)
    positions = torch.arange(c.context + c.tokens)
    angles = positions[:, None] * ROPE_BASE ** (-torch.arange(0, c.head_width, 2) / c.head_width)
    ids = torch.randint(c.vocabulary, [c.tokens])
    inputs = setup.share("inputs", {"ids": ids, "cos": angles.cos(), "sin": angles.sin()})
    steps = list(zip(inputs["ids"].split(1), positions[c.context :].to(setup.device).split(1), strict=True))
    mark_static(leaves([w, inputs, caches]))

    def decode(step: Callable[..., Tensor], caches: Tree) -> Tensor:
        # A CUDA graph overwrites its result on the next call.
        return torch.cat([step(w, inputs, caches, token, position).clone() for token, position in steps])

    peers: dict[str, Work] = {
        EAGER: partial(decode, step, caches),
        COMPILED: partial(decode, setup.compiled(step, "reduce-overhead"), caches),
    }
    reference = partial(decode, step, moved(caches, torch.float32))
    return Row(program("llama"), peers, reference, is_bf16=True, amount=(c.tokens, "tokens/s"))
