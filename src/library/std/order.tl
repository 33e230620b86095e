# Sorting, and running sums and products. Every sort is stable, and NaN is the greatest value.

fn argsort(input: tensor, dim: int = -1, descending: bool = false, stable: bool = false) => @on([input]) {
    let rows = transpose(input, dim, -1)
    transpose(if descending { _sort(rows, true) } else { _sort(rows, false) }, dim, -1)
}

fn sort(input: tensor, dim: int = -1, descending: bool = false, stable: bool = false) {
    _chosen(input, dim, argsort(input, dim, descending))
}

fn _chosen(input, dim, indices) => _with_indices(gather(input, dim, indices), indices)

fn topk(input: tensor, k: int, dim: int = -1, largest: bool = true, sorted: bool = true) {
    let size = _at_least_1d(input).shape[_axis(input, dim)]
    _require((0 <= k) & (k <= size), "cannot take {} among {} elements", [k, size])
    let order = argsort(input, dim, largest)
    _chosen(input, dim, if input.ndim == 0 { order } else { narrow(order, dim, 0, k) })
}

fn cumsum(input: tensor, dim: int, dtype: dtype = none) => _running("sum", input, dim, dtype)
fn cumprod(input: tensor, dim: int, dtype: dtype = none) => _running("prod", input, dim, dtype)

fn _running(operation, input, dim, dtype) {
    let dtype = _or(dtype, if _is_float(input.dtype) { input.dtype } else { i64 })
    let terms = _at_least_1d(_without_bools(_cast(input, dtype), i64))
    _reshape(_cast(_scan(operation, terms, dim), dtype), input.shape)
}

# For each of the values, how many elements in its row of `ascending` are at most as great, not counting the last.
fn _search(ascending: tensor[_, size], values: tensor[_, _]) {
    let found, left = zeros_like(values, i64), size
    while left > 1 {
        let step = left // 2
        found = where(gather(ascending, 1, found + (step - 1)) <= values, found + step, found)
        left -= step
    }
    found
}
