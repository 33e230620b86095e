# Sorting, and running sums and products. Every sort is stable, and NaN is the greatest value.

fn argsort(input: tensor, dim: int = -1, descending: bool = false, *, stable: bool = false) => @on([input]) {
    let rows = transpose(input, dim, -1)
    transpose(if descending { _sort(rows, true) } else { _sort(rows, false) }, dim, -1)
}

fn sort(input: tensor, dim: int = -1, descending: bool = false, *, stable: bool = false) {
    _chosen(input, dim, argsort(input, dim, descending))
}

fn _chosen(input, dim, indices) => _with_indices(gather(input, dim, indices), indices)

fn topk(input: tensor, k: int, dim: int = -1, largest: bool = true, sorted: bool = true) {
    let size = _at_least_1d(input).shape[_axis(input, dim)]
    _require((0 <= k) & (k <= size), "cannot take {} among {} elements", [k, size])
    if input.ndim == 0 { return sort(input) }
    let rows = transpose(input, dim, -1)
    let best = fn(rows) => narrow(argsort(rows, -1, largest), -1, 0, k)
    if not (_is((0 < k) & (maximum(64 * k, 256) <= size), true) and _is_constant(largest)) {
        return _chosen(input, dim, transpose(best(rows), dim, -1))
    }
    let candidates = _candidates(rows, k, largest)
    _chosen(input, dim, transpose(gather(candidates, -1, best(gather(rows, -1, candidates))), dim, -1))
}

# Returns ascending positions that include each row's top `k`, since sorting these is far cheaper than sorting the row.
# They cover the `k` blocks with the best elements, and the remainder after the last block.
fn _candidates(rows: tensor[..., size], k, largest) => @on([rows]) {
    let length, batch = maximum(int(sqrt(size / k)), 16), rows.shape[:-1]
    let blocks = unfold(rows, -1, length, length)
    let bests = if largest { amax(blocks, -1) } else { _least_number(blocks) }
    let chosen = sort(topk(bests, k, -1, largest).indices).values
    let inside = flatten(chosen[..., none] * length + arange(length), -2)
    if size % length == 0 { return inside }
    _cat([inside, _expand(arange(size - size % length, size), batch + [size % length])], -1)
}

# The minimum along the last dimension, ignoring NaN. The result is NaN only if all the elements are.
fn _least_number(x) {
    if not _is_float(x.dtype) { return amin(x, -1) }
    where(all(isnan(x), -1), nan, amin(where(isnan(x), inf, x), -1))
}

fn cumsum(input: tensor, dim: int, *, dtype: dtype = none) => _cumulative("sum", input, dim, dtype)
fn cumprod(input: tensor, dim: int, *, dtype: dtype = none) => _cumulative("prod", input, dim, dtype)

fn _cumulative(operation, input, dim, dtype) {
    let dtype = _or(dtype, if _is_float(input.dtype) { input.dtype } else { i64 })
    let terms = _at_least_1d(_without_bools(_cast(input, dtype), i64))
    _reshape(_cast(_scan(operation, terms, dim), dtype), input.shape)
}

# The different elements, sorted, as a 1-d tensor. It also takes a list of strings, for categories.
fn unique(input, sorted: bool = true, return_inverse: bool = false, return_counts: bool = false) {
    let different, inverse = if _is_tensor(input) { _unique_elements(input) } else { _unique_strings(input) }
    let results = [different] + (if _constant(return_inverse, "`return_inverse`") { [inverse] } else { [] })
    if _constant(return_counts, "`return_counts`") {
        let positions = flatten(inverse)
        results += [@on([inverse]) { scatter_add(zeros(len(different), dtype=i64), 0, positions, ones_like(positions)) }]
    }
    if len(results) == 1 { different } else { results }
}

fn _unique_elements(input) => @on([input]) {
    let ascending, order = sort(flatten(input))
    let is_first = (ascending != roll(ascending, 1)) | (_iota(order.shape, 0) == 0)
    ascending[is_first], _reshape(scatter(order, 0, order, cumsum(is_first, 0) - 1), input.shape)
}

fn isin(elements, test_elements, *, assume_unique: bool = false, invert: bool = false) => @on([elements, test_elements]) {
    if not _is_tensor(elements) and not _is_tensor(test_elements) { _needs("a tensor", elements, "for a list, write `x in items`") }
    let dtype = _common_dtype([elements, test_elements])
    let values, tests = tensor(elements, dtype), flatten(tensor(test_elements, dtype))
    # Sorting pays only for many.
    if _is(len(tests) <= 32, true) { return any(values[..., none] == tests, -1) != invert }
    if len(tests) == 0 { return full(values.shape, invert, bool) }
    let ascending = sort(tests).values
    let flat = _reshape(values, [1, numel(values)])
    let nearest = maximum(_searchsorted(_cat([ascending, ascending[:1]], 0)[none], flat) - 1, 0)
    _reshape(ascending[nearest] == flat, values.shape) != invert
}

# Binary search: counts the elements of each row of `ascending`, except its last, that are at most each value.
fn _searchsorted(ascending: tensor[_, size], values: tensor[_, _]) {
    let found, left = zeros_like(values, i64), size
    while left > 1 {
        let step = left // 2
        found = where(gather(ascending, 1, found + (step - 1)) <= values, found + step, found)
        left -= step
    }
    found
}
