# Layers. Each is elementwise work and reductions over the same dimensions, so that it fuses into one kernel.

fn softmax(input: tensor, dim: int, dtype: dtype = none) => _on_floats(_as(input, dtype), fn(x) {
    let powers = exp(_shifted(x, dim))
    powers * (1 / _reduce("sum", powers, dim, true))
})

fn log_softmax(input: tensor, dim: int, dtype: dtype = none) => _on_floats(_as(input, dtype), fn(x) {
    let shifted = _shifted(x, dim)
    shifted - log(_reduce("sum", exp(shifted), dim, true))
})

# A softmax is the same after any shift, so the shift needs no gradient.
fn _shifted(x, dim) => x - detach(_reduce("max", x, dim, true))

fn layer_norm(input: tensor, normalized_shape: list, weight: tensor = none, bias: tensor = none, eps: float = 1e-5) {
    let dims = _last_dimensions(input, normalized_shape)
    _check_parameter(weight, "weight", normalized_shape, input)
    _check_parameter(bias, "bias", normalized_shape, input)
    @on([input, weight, bias]) { _on_floats(input, fn(x) => _affine(_standardized(x, dims, eps), weight, bias)) }
}

fn rms_norm(input: tensor, normalized_shape: list, weight: tensor = none, eps: float = none) => @on([input, weight]) {
    let dims = _last_dimensions(input, normalized_shape)
    let eps = _or(eps, 2.0 ** (if input.dtype == f64 { -52 } else { -23 }))
    if weight != none { _check_shape(weight, "weight", normalized_shape) }
    _on_floats(input, fn(x) => _affine(x * rsqrt(mean(x * x, dims, true) + eps), weight, none))
}

fn group_norm(
    input: tensor[batch, channels, ...],
    num_groups: int,
    weight: tensor = none,
    bias: tensor = none,
    eps: float = 1e-5,
) {
    _require(num_groups > 0, "needs at least one group, but got {}", [num_groups])
    _require(channels % num_groups == 0, "cannot split {} channels into {} groups", [channels, num_groups])
    _check_parameter(weight, "weight", [channels], input)
    _check_parameter(bias, "bias", [channels], input)
    let grouped = [batch, num_groups, channels // num_groups] + input.shape[2:]
    @on([input, weight, bias]) {
        _on_floats(input, fn(x) {
            let normed = _standardized(_reshape(x, grouped), list(range(2, len(grouped))), eps)
            _affine(_reshape(normed, x.shape), _per_channel(weight, x), _per_channel(bias, x))
        })
    }
}

# With `training`, the running statistics must be `none`. `batch_norm_step` gives the next ones.
fn batch_norm(
    input: tensor[_, channels, ...],
    running_mean: tensor = none,
    running_var: tensor = none,
    weight: tensor = none,
    bias: tensor = none,
    training: bool = false,
    momentum: float = 0.1,
    eps: float = 1e-5,
) => @on([input, running_mean, running_var, weight, bias]) {
    let parts = {running_mean, running_var, weight, bias}
    for name in keys(parts) {
        _check_parameter(parts[name], name, [channels], input)
    }
    let centre, variance, gain, shift = [_per_channel(part, input) for part in values(parts)]
    if not _constant(training, "`training`") {
        if centre == none or variance == none { _fail("needs both running statistics, or else `training=true`", none) }
        return _on_floats(input, fn(x) => _affine(x - centre, _affine(rsqrt(variance + eps), gain, none), shift))
    }
    if centre != none or variance != none {
        _fail(
            "cannot update the running statistics when training",
            "pass `none` for both, or write `y, mean, var = batch_norm_step(...)`",
        )
    }
    let dims = [axis for axis in _axes(input) if axis != 1]
    _require(_count(input, dims) != 1, "needs several values for each channel, but got the shape {}", [input.shape])
    _on_floats(input, fn(x) => _affine(_standardized(x, dims, eps), gain, shift))
}

# `batch_norm` in training. It gives the result, and the next running mean and variance, which have no gradient.
fn batch_norm_step(
    x: tensor[_, channels, ...],
    mean: tensor,
    var: tensor,
    weight: tensor = none,
    bias: tensor = none,
    momentum: float = 0.1,
    eps: float = 1e-5,
) => @on([x, mean, var, weight, bias]) {
    _check_parameter(mean, "mean", [channels], x)
    _check_parameter(var, "var", [channels], x)
    let wide, dims = _upcast(x), [axis for axis in _axes(x) if axis != 1]
    # These are written as in `_standardized`, so that they are computed once.
    let centre = wide.mean(dims, true)
    let spread =
        ((wide - centre) * (wide - centre)).mean(dims, true) * (_count(x, dims) / maximum(_count(x, dims) - 1, 1))
    let next = fn(old, new) => detach(_cast((1 - momentum) * _upcast(old) + momentum * flatten(new), old.dtype))
    batch_norm(x, none, none, weight, bias, true, momentum, eps), next(mean, centre), next(var, spread)
}

# With `use_input_stats`, the running statistics must be `none`.
fn instance_norm(
    input: tensor[_, channels, ...],
    running_mean: tensor = none,
    running_var: tensor = none,
    weight: tensor = none,
    bias: tensor = none,
    use_input_stats: bool = true,
    momentum: float = 0.1,
    eps: float = 1e-5,
) {
    if not _constant(use_input_stats, "`use_input_stats`") {
        return batch_norm(input, running_mean, running_var, weight, bias, false, momentum, eps)
    }
    if running_mean != none or running_var != none {
        _fail("cannot update the running statistics", "pass `none` for both")
    }
    _require(
        _product(input.shape[2:]) != 1, "needs several values for each channel, but got the shape {}", [input.shape]
    )
    group_norm(input, maximum(channels, 1), weight, bias, eps)
}

fn normalize(input: tensor, p: float = 2.0, dim=1, eps: float = 1e-12) {
    _on_floats(input, fn(x) => x / maximum(_norm(x, p, dim, true), eps))
}

fn _last_dimensions(input, shape) {
    if len(shape) == 0 { _needs("at least one size to normalize over", shape) }
    _require(input.shape[-len(shape):] == shape, "needs a shape that ends in {}, but got {}", [shape, input.shape])
    list(range(-len(shape), 0))
}

fn _check_shape(part, name, shape) {
    _require(part.shape == shape, "needs a {} of shape {}, but got {}", [name, shape, part.shape])
}

# A half input may have f32 parameters.
fn _check_parameter(part, name, shape, input) {
    if part == none { return }
    _check_float(input)
    _check_shape(part, name, shape)
    if part.dtype != input.dtype and not (part.dtype == f32 and _is_half(input.dtype)) {
        _needs(f"a {name} of dtype {input.dtype}", part)
    }
}

# A vector, or `none`, ready to broadcast along the dimension 1 of `input`.
fn _per_channel(part, input) {
    if part == none { none } else { _reshape(_upcast(part), part.shape + [1] * (input.ndim - 2)) }
}

fn _standardized(x, dims, eps) {
    let centred = x - mean(x, dims, true)
    centred * rsqrt(mean(centred * centred, dims, true) + eps)
}

fn _affine(x, weight, bias) {
    let scaled = if weight == none { x } else { x * weight }
    if bias == none { scaled } else { scaled + bias }
}
