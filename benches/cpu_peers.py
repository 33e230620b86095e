"""The peers that a row has only on the CPU: JAX and ONNX Runtime."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import onnxruntime
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download

from jobs_in_jax import JOBS_IN_JAX, cross_entropy
from row import Row
from timing import Work
from trees import leaves, tree_map
from workloads import STEPS, SWEEPS, adam_update, distances, neighbours, swing, training_step, windows

CLONE = "PyTorch on a clone"


def convolved(series: Any, w: Any, b: Any) -> Any:
    layouts = ("NWC", "OWI", "NWC")
    return jax.lax.conv_general_dilated(series[None], w.reshape(16, 50, 10), [1], "VALID", None, None, layouts)[0] + b


def attention(q: Any, k: Any, v: Any) -> Any:
    return jax.nn.dot_product_attention(*(x.swapaxes(1, 2) for x in (q, k, v)), is_causal=True)


IN_JAX: dict[str, Callable[..., Any]] = {
    "windows": convolved,
    "bias_gelu": lambda x, gain, b: jax.nn.gelu(x * gain + b),
    "masked_softmax": lambda x, mask: jax.nn.softmax(x * 0.125 + mask),
    "residual_norm": lambda x, skip, gain, b: jax.nn.standardize(x + skip, epsilon=1e-5) * gain + b,
    "adam_update": partial(adam_update, jnp),
    "nearest_centre": lambda points, centres: distances(points, centres).min(1),
    "heat": lambda u: jax.lax.fori_loop(0, SWEEPS, lambda _, u: u.at[1:-1, 1:-1].set(neighbours(u)), u),
    "tiny_steps": lambda x, v: jax.lax.fori_loop(0, STEPS, lambda _, state: swing(jnp, *state), (x, v))[0],
    "square_product": lambda a, b: a @ b,
    "causal_attention": attention,
    "training_step": partial(training_step, jax.grad, jax.nn.relu, cross_entropy),
    **JOBS_IN_JAX,
}


def as_jax(x: torch.Tensor) -> Any:
    return jnp.asarray(x.float().numpy(), jnp.bfloat16) if x.dtype == torch.bfloat16 else jnp.asarray(x.numpy())


def in_onnx_runtime(path: str | Path, feed: dict[str, Any]) -> Work:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    return partial(onnxruntime.InferenceSession(path, options).run, None, feed)


def more_peers(name: str, row: Row, folder: Path) -> dict[str, Work]:
    peers: dict[str, Work] = {}
    if name in IN_JAX:
        jax.config.update("jax_enable_x64", any(x.dtype == torch.float64 for x in leaves(row.inputs)))
        arrays, jitted = tree_map(as_jax, row.inputs), jax.jit(IN_JAX[name])
        peers["JAX"] = lambda: jax.block_until_ready(jitted(**arrays))
    if name == "windows":
        peers[CLONE] = partial(F.linear, windows(row.inputs["series"]).clone(), row.inputs["w"], row.inputs["b"])
    if name == "minilm":
        ids = row.inputs["ids"].numpy()
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        peers["ONNX Runtime"] = in_onnx_runtime(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), feed)
    if name == "resnet18":
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(row.model, (row.inputs["x"],), folder / "resnet.onnx", input_names=["x"], dynamo=False)
        peers["ONNX Runtime"] = in_onnx_runtime(folder / "resnet.onnx", {"x": row.inputs["x"].numpy()})
    return peers
