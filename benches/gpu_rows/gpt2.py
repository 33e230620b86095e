"""GPT-2-small: generating as examples/gpt2.tl does, with resident and with streamed weights, and training."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from gpu_rows import layers
from gpu_rows.layers import join_heads, layer_norm, random_norm, split_heads
from gpu_rows.training import training_row
from row import COMPILED, EAGER, Row, Setup
from timing import Work
from trees import Tree, leaves, moved, save, tree_map
from workloads import GPT2, NEW_TOKENS, PROMPT, gpt2_source

HEAD_WIDTH, EPS, RATE = 64, 1e-5, 1e-4


def random_model(setup: Setup, vocabulary: int) -> Tree:
    """Writes the configuration, and gives weights with the checkpoint's names."""
    depth, width, positions = setup.size((12, 768, 1024), (1, 64, 32))
    heads = width // HEAD_WIDTH
    setup.share_config(n_head=heads, n_embd=width, n_positions=positions, layer_norm_epsilon=EPS, rate=RATE)

    def dense(inputs: int, outputs: int) -> Tree:
        return tree_map(lambda x: x.t().contiguous(), layers.random_dense(inputs, outputs))

    def block() -> Tree:
        attn = {"c_attn": dense(width, 3 * width), "c_proj": dense(width, width)}
        mlp = {"c_fc": dense(width, 4 * width), "c_proj": dense(4 * width, width)}
        return {"ln_1": random_norm(width), "attn": attn, "ln_2": random_norm(width), "mlp": mlp}

    return {
        "wte": {"weight": torch.randn(vocabulary, width) * width**-0.5},
        # Large positions keep a random model from repeating one token, which would make a weak check.
        "wpe": {"weight": torch.randn(positions, width)},
        "h": [block() for _ in range(depth)],
        "ln_f": random_norm(width),
    }


def dense(p: Tree, x: Tensor) -> Tensor:
    return F.linear(x, p["weight"].T, p["bias"])


def block(p: Tree, x: Tensor, attention: Callable[..., Tensor]) -> Tensor:
    qkv = dense(p["attn"]["c_attn"], layer_norm(p["ln_1"], x, EPS)).chunk(3, -1)
    mixed = attention(*[split_heads(part, x.shape[-1] // HEAD_WIDTH) for part in qkv])
    x = x + dense(p["attn"]["c_proj"], join_heads(mixed))
    hidden = F.gelu(dense(p["mlp"]["c_fc"], layer_norm(p["ln_2"], x, EPS)), approximate="tanh")
    return x + dense(p["mlp"]["c_proj"], hidden)


def next_token(w: Tree, caches: Tree, ids: Tensor, positions: Tensor) -> Tensor:
    x = (w["wte"]["weight"][ids] + w["wpe"]["weight"][positions])[None]
    mask = layers.causal_mask(positions, caches[0])
    for place, (p, cache) in enumerate(zip(w["h"] + w.get("streamed", []), caches, strict=True)):
        if place >= len(w["h"]):
            p = tree_map(lambda weight: weight.to(ids.device, non_blocking=True), p)
        x = block(p, x, partial(layers.cached_attention, cache, positions, mask))
    return F.linear(layer_norm(w["ln_f"], x[:, -1], EPS), w["wte"]["weight"]).argmax(1)


def generation_row(setup: Setup, w: Tree, tokens: int, mode: str | None) -> Row:
    positions = torch.arange(len(PROMPT) + tokens, device=setup.device)
    prompt = positions[: len(PROMPT)] + PROMPT.start
    shape = [1, w["wte"]["weight"].shape[1] // HEAD_WIDTH, len(positions), HEAD_WIDTH]
    caches = [{part: torch.zeros(shape, device=setup.device) for part in "kv"} for _ in w["h"] + w.get("streamed", [])]
    layers.mark_static(leaves([w, caches]))

    def generate(step: Callable[..., Tensor]) -> Tensor:
        text = [next_token(w, caches, prompt, positions[: len(PROMPT)])]
        for position in positions[len(PROMPT) : -1].split(1):
            # A CUDA graph overwrites its result on the next call.
            text.append(step(w, caches, text[-1], position).clone())
        return torch.cat(text)

    peers: dict[str, Work] = {
        EAGER: partial(generate, next_token),
        COMPILED: partial(generate, setup.compiled(next_token, mode)),
    }
    return Row(layers.with_local_files(gpt2_source(tokens), GPT2), peers, peers[EAGER], amount=(tokens, "tokens/s"))


def gpt2_row(setup: Setup) -> Row:
    w = setup.share("model", random_model(setup, setup.size(50257, PROMPT.stop)))
    return generation_row(setup, w, setup.size(NEW_TOKENS, 4), "reduce-overhead")


def streaming_row(setup: Setup) -> Row:
    """The GPU has room for about half of the weights."""
    host = random_model(setup, setup.size(50257, PROMPT.stop))
    save(host, setup.tl.folder / "model.safetensors")
    budget = setup.size(256 << 20, 320 << 10)
    assert budget < sum(x.nbytes for x in leaves(host)), "the weights would all fit"
    # The peers keep the embeddings on the GPU, and as many blocks as leave room for one that is streamed.
    w = moved(host | {"h": []}, setup.device)
    room = budget - sum(x.nbytes for x in leaves(w))
    resident = max(0, room // sum(x.nbytes for x in leaves(host["h"][0])) - 1)
    w["h"] = moved(host["h"][:resident], setup.device)
    w["streamed"] = tree_map(partial(layers.pinned, device=setup.device), host["h"][resident:])
    flags = ["home=cpu", "--gpu-memory", f"{budget >> 10}K"]
    variants = {"`--overlap off`": setup.tl.with_flags(*flags, "--overlap", "off")}
    return replace(generation_row(setup, w, setup.size(16, 2), None), flags=flags, variants=variants)


def loss(master: Tree, batch: Tree, dtype: torch.dtype) -> Tensor:
    w = moved(master, dtype)
    x = F.embedding(batch["ids"], w["wte"]["weight"]) + w["wpe"]["weight"][: batch["ids"].shape[1]]
    for p in w["h"]:
        x = block(p, x, partial(F.scaled_dot_product_attention, is_causal=True))
    logits = F.linear(layer_norm(w["ln_f"], x, EPS), w["wte"]["weight"])
    return F.cross_entropy(logits.float().flatten(0, 1), batch["labels"].flatten())


def gpt2_training_row(setup: Setup) -> Row:
    # The vocabulary is padded to a multiple of 64, as is usual in training.
    vocabulary, sequences, length = setup.size((50304, 8, 1024), (128, 2, 32))
    first = setup.share("model", random_model(setup, vocabulary))
    batch = setup.share("batch", {name: torch.randint(vocabulary, [sequences, length]) for name in ("ids", "labels")})
    optimizer = partial(torch.optim.AdamW, lr=RATE, fused=True)
    return training_row(setup, "gpt2_training", loss, optimizer, "exp_avg", first, batch, "tokens/s")
