"""A matrix product and flash attention in Triton, whose compiler chooses the layouts, copies and instructions."""

import triton
from triton import language as lang


@triton.jit
def product(
    out: lang.tensor,
    left: lang.tensor,
    right: lang.tensor,
    m: int,
    n: int,
    k: int,
    rows: lang.constexpr,
    columns: lang.constexpr,
    depth: lang.constexpr,
) -> None:
    i = lang.program_id(0) * rows + lang.arange(0, rows)[:, None]
    j = lang.program_id(1) * columns + lang.arange(0, columns)[None, :]
    sums = lang.zeros((rows, columns), lang.float32)
    for start in range(0, k, depth):
        p = start + lang.arange(0, depth)
        a = lang.load(left + i * k + p[None, :], (i < m) & (p[None, :] < k), 0.0)
        b = lang.load(right + p[:, None] * n + j, (p[:, None] < k) & (j < n), 0.0)
        sums = lang.dot(a, b, sums)
    lang.store(out + i * n + j, sums.to(out.dtype.element_ty), (i < m) & (j < n))


@triton.jit
def causal_attention(
    out: lang.tensor,
    queries: lang.tensor,
    keys: lang.tensor,
    values: lang.tensor,
    length: int,
    scale: float,
    tile: lang.constexpr,
    width: lang.constexpr,
) -> None:
    """The softmax is in base 2, so `scale` includes log2(e)."""
    head = lang.program_id(1) * length * width + lang.arange(0, width)[None, :]
    i = lang.program_id(0) * tile + lang.arange(0, tile)[:, None]
    q = lang.load(queries + head + i * width, i < length, 0.0)
    peak, total = lang.full((tile,), float("-inf"), lang.float32), lang.zeros((tile,), lang.float32)
    sums = lang.zeros((tile, width), lang.float32)
    for start in range(0, (lang.program_id(0) + 1) * tile, tile):
        j = start + lang.arange(0, tile)
        k = lang.load(keys + head + j[:, None] * width, j[:, None] < length, 0.0)
        v = lang.load(values + head + j[:, None] * width, j[:, None] < length, 0.0)
        scores = lang.where(j[None, :] <= i, lang.dot(q, lang.trans(k)) * scale, float("-inf"))
        new_peak = lang.maximum(peak, lang.max(scores, 1))
        weights, decay = lang.exp2(scores - new_peak[:, None]), lang.exp2(peak - new_peak)
        peak, total = new_peak, total * decay + lang.sum(weights, 1)
        sums = lang.dot(weights.to(v.dtype), v, sums * decay[:, None])
    lang.store(out + head + i * width, (sums / total[:, None]).to(out.dtype.element_ty), i < length)
