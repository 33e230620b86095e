"""JAX's arrays."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tl_lang as tl


@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16, jnp.int32])
@pytest.mark.parametrize("shape", [(), (0, 2), (3, 5)])
def test_arrays_pass_both_ways(dtype, shape):
    x = jnp.ones(shape, dtype)
    y, same = tl.loads("fn f(x) => [x * 2, x]").f(x)
    assert type(y) is type(x) and (y.dtype, y.shape) == (x.dtype, shape)
    np.testing.assert_array_equal(y, same * 2)


def test_a_tracer_is_refused_and_a_callback_works():
    twice = tl.loads("fn twice(x) => x * 2").twice
    with pytest.raises(tl.Error, match="cannot be passed to tl"):
        jax.jit(twice)(jnp.ones(2))
    assert jax.jit(lambda x: jax.pure_callback(twice, x, x))(jnp.ones(2)).tolist() == [2, 2]
