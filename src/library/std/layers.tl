# Layers. Each is elementwise work and reductions over the same dimensions, so that it fuses into one kernel.

fn softmax(input: tensor, dim: int, dtype: dtype = none) => _on_floats(_as(input, dtype), fn(x) {
    let powers = exp(x - _reduce("max", x, dim, true))
    powers / _reduce("sum", powers, dim, true)
})

fn log_softmax(input: tensor, dim: int, dtype: dtype = none) => _on_floats(_as(input, dtype), fn(x) {
    let shifted = x - _reduce("max", x, dim, true)
    shifted - log(_reduce("sum", exp(shifted), dim, true))
})

fn layer_norm(input: tensor, normalized_shape: list, weight: tensor = none, bias: tensor = none, eps: float = 1e-5) {
    let sizes, rank = normalized_shape, len(normalized_shape)
    if rank == 0 { _needs("at least one size to normalize over", sizes) }
    _require(input.shape[-rank:] == sizes, "needs a shape that ends in {}, but got {}", [sizes, input.shape])
    for name, part in [["weight", weight], ["bias", bias]] {
        if part == none { continue }
        _require(part.shape == sizes, "needs a {} of shape {}, but got {}", [name, sizes, part.shape])
        if part.dtype != input.dtype and not (part.dtype == f32 and _is_half(input.dtype)) {
            _needs(f"a {name} of dtype {input.dtype}", part)
        }
    }
    let dims = list(range(-rank, 0))
    @on([input, weight, bias]) {
        _on_floats(input, fn(x) {
            let centred = x - mean(x, dims, true)
            let normed = centred * rsqrt(mean(centred * centred, dims, true) + eps)
            let scaled = if weight == none { normed } else { normed * weight }
            if bias == none { scaled } else { scaled + bias }
        })
    }
}

fn normalize(input: tensor, p: float = 2.0, dim=1, eps: float = 1e-12) {
    _on_floats(input, fn(x) => x / maximum(_norm(x, _constant(p, "`p`"), dim, true), eps))
}

# The p-norm of a float tensor.
fn _norm(x, p, dim, keepdim) {
    if p == 2 { return sqrt(sum(x * x, dim, keepdim)) }
    if p == 1 { return sum(abs(x), dim, keepdim) }
    if p == 0 { return sum(x != 0, dim, keepdim, x.dtype) }
    if p == inf { return amax(abs(x), dim, keepdim) }
    if p == -inf { return amin(abs(x), dim, keepdim) }
    sum(abs(x) ** p, dim, keepdim) ** (1 / p)
}
