"""Sentence embeddings, as examples/minilm.tl computes them."""

from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gpu_rows.layers import dense, join_heads, layer_norm, random_dense, random_norm, split_heads, with_local_files
from row import Row, Setup
from trees import Tree
from workloads import MINILM, SENTENCES, minilm_source

HEAD_WIDTH, EPS = 32, 1e-12


def random_layer(width: int) -> Tree:
    def output(inputs: int) -> Tree:
        return {"dense": random_dense(inputs, width), "LayerNorm": random_norm(width)}

    projections = {name: random_dense(width, width) for name in ("query", "key", "value")}
    return {
        "attention": {"self": projections, "output": output(width)},
        "intermediate": {"dense": random_dense(width, 4 * width)},
        "output": output(4 * width),
    }


def add_and_norm(p: Tree, x: Tensor, update: Tensor) -> Tensor:
    return layer_norm(p["LayerNorm"], x + dense(p["dense"], update), EPS)


def embed(w: Tree, ids: Tensor) -> Tensor:
    words, positions, types = (w["embeddings"][f"{name}_embeddings"] for name in ("word", "position", "token_type"))
    x = words["weight"][ids] + positions["weight"][: ids.shape[1]] + types["weight"][0]
    x = layer_norm(w["embeddings"]["LayerNorm"], x, EPS)
    for p in w["encoder"]["layer"]:
        q, k, v = [split_heads(dense(part, x), x.shape[-1] // HEAD_WIDTH) for part in p["attention"]["self"].values()]
        x = add_and_norm(p["attention"]["output"], x, join_heads(F.scaled_dot_product_attention(q, k, v)))
        x = add_and_norm(p["output"], x, F.gelu(dense(p["intermediate"]["dense"], x)))
    return F.normalize(x.mean(1))


def minilm_row(setup: Setup) -> Row:
    depth, width, vocabulary, shape = setup.size((6, 384, 30522, SENTENCES), (1, 64, 100, [2, 16]))
    setup.share_config(hidden_size=width, num_attention_heads=width // HEAD_WIDTH, layer_norm_eps=EPS)
    rows = {"word": vocabulary, "position": 512, "token_type": 2}
    tables = {f"{name}_embeddings": {"weight": torch.randn(count, width)} for name, count in rows.items()}
    encoder = {"layer": [random_layer(width) for _ in range(depth)]}
    w = setup.share("model", {"embeddings": tables | {"LayerNorm": random_norm(width)}, "encoder": encoder})
    (ids,) = setup.share("batch", [torch.randint(vocabulary, shape)])
    source = with_local_files(minilm_source('load("batch.safetensors")[0].cuda()'), MINILM)
    return Row(source, setup.peers(embed, w, ids), partial(embed, w, ids), amount=(ids.numel(), "tokens/s"))
