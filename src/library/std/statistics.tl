# Statistics.

fn count_nonzero(input: tensor, dim=none) => sum(input != 0, dim)

fn nansum(input: tensor, dim=none, keepdim: bool = false, *, dtype: dtype = none) {
    sum(where(isnan(input), false, input), dim, keepdim, dtype)
}

fn nanmean(input: tensor, dim=none, keepdim: bool = false, *, dtype: dtype = none) {
    _on_floats(_as(input, dtype), fn(x) => nansum(x, dim, keepdim) / sum(x == x, dim, keepdim))
}

# The lesser of two middle elements. With `dim` it gives their values and indices.
fn median(input: tensor, dim: int = none, keepdim: bool = false) => @on([input]) {
    if dim == none { return _median_of_all(flatten(input)) }
    if input.ndim == 0 { return sort(input, dim) }
    let size = input.shape[_axis(input, dim)]
    _require(size > 0, "has nothing to choose from in the dimension {} of the shape {}", [dim, input.shape])
    let middle = narrow(argsort(input, dim), dim, (size - 1) // 2, 1)
    let indices = where(any(isnan(input), dim, true), argmax(_cast(isnan(input), u8), dim, true), middle)
    let kept = fn(x) => if _constant(keepdim, "`keepdim`") { x } else { squeeze(x, dim) }
    _with_indices(kept(gather(input, dim, indices)), kept(indices))
}

# The elements that equal it share its gradient.
fn _median_of_all(x) {
    if _is(len(x), 0) and _is_float(x.dtype) { return sum(x) / 0 }
    let value = median(x, 0).values
    _differentiate_as(value, fn() {
        let is_median = (x == value) | isnan(x)
        _cast(sum(where(is_median, x, 0)) / sum(is_median), x.dtype)
    })
}

fn quantile(input: tensor, q, dim: int = none, keepdim: bool = false, *, interpolation: str = "linear") =>
        @on([input, q]) {
    _check_wide_float(input)
    let mode = _choice(interpolation, "interpolation", ["linear", "lower", "higher", "nearest", "midpoint"])
    let dims, shares = _dimensions(input, dim), flatten(_quantiles(q, input))
    let ascending = sort(if dim == none { flatten(input) } else { movedim(_at_least_1d(input), dim, -1) }).values
    let last = ascending.shape[-1] - 1
    _require(last >= 0, "has nothing to choose from in the shape {}", [input.shape])
    # NaN is sorted last, and is then every quantile.
    let ranks = where(isnan(ascending[..., last:]), last, shares * last)
    let at = fn(ranks) => gather(ascending, -1, _cast(ranks, i64))
    let found = if mode in ["linear", "midpoint"] {
        lerp(at(floor(ranks)), at(ceil(ranks)), if mode == "linear" { ranks - floor(ranks) } else { 0.5 })
    } else {
        at({lower: floor, higher: ceil, nearest: round}[mode](ranks))
    }
    let shape =
        [if axis in dims { 1 } else { size } for axis, size in enumerate(input.shape) if keepdim or axis not in dims]
    _reshape(movedim(found, -1, 0), (if _is_tensor(q) { q.shape } else { [] }) + shape)
}

fn _quantiles(q, input) {
    if not _is_tensor(q) {
        _require((_number(q) >= 0) & (q <= 1), "needs a `q` from 0 to 1, but got {}", [q])
        return full([], q, input.dtype)
    }
    if q.ndim > 1 { _needs("a number or a vector for `q`", q) }
    _check_one_dtype(input, q)
    # A bad one must not become a bad index first.
    let is_valid = (q >= 0) & (q <= 1)
    _checked("unit interval", is_valid, where(is_valid, q, 0))
}

fn cov(input: tensor, *, correction: int = 1, fweights: tensor[_] = none, aweights: tensor[_] = none) =>
        @on([input, fweights, aweights]) {
    if input.ndim > 2 or input.dtype == bool { _needs("a vector or a matrix of numbers", input) }
    let rows = if input.ndim == 2 { input } else { flatten(input)[none] }
    for weights in _given(fweights) + _given(aweights) {
        _check_shape(weights, "list of weights", rows.shape[1:])
    }
    if fweights != none and _is_float(fweights.dtype) { _needs("integers for `fweights`", fweights) }
    if aweights != none { _check_float(aweights) }
    _on_reals(_cast(rows, _common_dtype([rows] + _given(aweights))), fn(x) {
        let counts, shares = [if given == none { 1 } else { _cast(given, x.dtype) } for given in [fweights, aweights]]
        let weights = ones(x.shape[1], dtype=x.dtype) * counts * shares
        let centred = x - sum(x * weights, 1, true) / sum(weights)
        let freedom =
            sum(weights) - correction * (if aweights == none { 1 } else { sum(weights * shares) / sum(weights) })
        let matrix = centred @ (centred * weights).T / maximum(freedom, 0)
        if _is(len(x), 1) { matrix[0, 0] } else { matrix }
    })
}

fn corrcoef(input: tensor) => _on_reals(input, fn(x) {
    let covariance = cov(x)
    if covariance.ndim == 0 { return covariance / covariance }
    let deviations = sqrt(diagonal(covariance))
    let ratios = covariance / deviations[:, none] / deviations
    _differentiate_as(clamp(ratios, -1, 1), fn() => ratios)
})
