"""The jobs of jobs.py in JAX."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import fori_loop

import jobs
from jobs import Function


def cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def gradient(loss: Function) -> Function:
    return lambda w, **inputs: jax.grad(loss)(w, **inputs)


def attend(qkv: Any) -> Any:
    return jax.nn.dot_product_attention(*jnp.moveaxis(qkv, 2, 0), is_causal=True)


def normalized_layer(x: Any, w: Any, stride: int) -> Any:
    return jax.nn.silu(jax.nn.standardize(jax.lax.conv_general_dilated(x, w, [stride] * 2, [(1, 1)] * 2), (0, 2, 3)))


def lstm(w: Any, x: Any) -> Any:
    def step(state: Any, x: Any) -> Any:
        i, f, g, o = jnp.split(x @ w[0].T + state[0] @ w[1].T, 4, 1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), (h * h).sum()

    return jax.lax.scan(step, (jnp.zeros((32, 128)),) * 2, x)[1].sum()


def upsampling(x: Any, skip: Any, w: Any) -> Any:
    x = jnp.concatenate([jax.image.resize(x, skip.shape, "bilinear"), skip], 1)
    return jax.lax.conv(jax.nn.silu(jax.nn.standardize(x.reshape(4, 8, -1)).reshape(x.shape)), w, [1, 1], "VALID")


JOBS_IN_JAX: dict[str, Function] = {
    "gpt_training": gradient(partial(jobs.gpt, jax.nn.standardize, attend, jax.nn.gelu, cross_entropy)),
    "convnet_training": gradient(partial(jobs.convnet, normalized_layer, cross_entropy)),
    "lstm_training": gradient(lstm),
    "half_layer": partial(jobs.half_layer, jax.nn.silu),
    "message_passing": partial(
        jobs.message_passing, lambda x, at, rows: jnp.zeros_like(x).at[at].add(rows), jax.nn.relu
    ),
    "n_body": jobs.n_body,
    "escape_time": partial(jobs.escape_time, jnp, fori_loop),
    "wave": partial(jobs.wave, jnp, fori_loop),
    "small_ode": partial(jobs.small_ode, jnp, jnp.sin, fori_loop),
    "upsampling": upsampling,
    "nucleus": lambda logits: jobs.nucleus(jnp, jnp.sort(jax.nn.softmax(logits * 3), -1, descending=True)),
    "gaussian_process": gradient(
        partial(jobs.gaussian_process, jnp, partial(jax.scipy.linalg.solve_triangular, lower=True))
    ),
    "svd": partial(jobs.svd, jnp),
    "spectral_step": partial(jobs.spectral_step, jnp),
    "per_sample_gradients": partial(
        jobs.per_sample_gradients, jax, lambda x, w: jax.nn.relu(jax.lax.conv(x, w, [2, 2], "VALID")), cross_entropy
    ),
}
