# Sorting, searching, and running totals. Every sort is stable, and NaN is the greatest value.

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
    if _is((0 < k) & (k <= 4) & (8 * k <= size) & largest, true) and _is_constant(k) and _is_float(input.dtype) {
        return _chosen(input, dim, transpose(_few_greatest(detach(rows), k), dim, -1))
    }
    if not (_is((0 < k) & (maximum(64 * k, 256) <= size), true) and _is_constant(largest)) {
        return _chosen(input, dim, transpose(best(rows), dim, -1))
    }
    let candidates = _candidates(rows, k, largest)
    _chosen(input, dim, transpose(gather(candidates, -1, best(gather(rows, -1, candidates))), dim, -1))
}

# The positions of each row's top `k`, by a search for each.
fn _few_greatest(rows, k) => @on([rows]) {
    let found, positions = [], _iota(rows.shape, rows.ndim - 1)
    for _ in list(range(k)) {
        let best = argmax(rows, -1, true)
        # If all that is left is `-inf`, the search starts over at 0, and must skip what is taken.
        for _ in found {
            for taken in found {
                best += _cast(best == taken, i64)
            }
        }
        found += [best]
        rows = where(positions == best, -inf, rows)
    }
    _cat(found, -1)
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

fn cummax(input: tensor, dim: int) => _running_best(input, dim, _without_bools(input, u8))
fn cummin(input: tensor, dim: int) => _running_best(input, dim, _reversed_order(_without_bools(input, u8)))

# Numbers that are in the opposite order, except that NaN stays the greatest.
fn _reversed_order(x) => if _is_float(x.dtype) { -x } else { ~x }

# The latest element so far that has the greatest key.
fn _running_best(input, dim, keys) => @on([input]) {
    let keys, axis = detach(_at_least_1d(keys)), _axis(input, dim)
    let is_best = (keys == _scan("max", keys, axis)) | isnan(keys)
    _chosen(input, dim, _reshape(_scan("max", where(is_best, _iota(keys.shape, axis), 0), axis), input.shape))
}

fn logcumsumexp(input: tensor, dim: int) => _on_floats(input, fn(x) => @on([x]) {
    let lines = movedim(_at_least_1d(x), dim, -1)
    _reshape(movedim(_doubling_scan(lines, 0, logaddexp, -inf), -1, dim), x.shape)
})

# Running totals along the last dimension, each from its position in `starts`, in as many steps as the length has bits.
fn _doubling_scan(totals: tensor[..., length], starts, combine, identity) {
    let positions, distance = _iota([length], 0), 1
    while distance < length {
        let earlier = index_select(totals, -1, maximum(positions - distance, 0))
        totals = combine(totals, where(positions - distance >= starts, earlier, identity))
        distance *= 2
    }
    totals
}

fn diff(input: tensor, n: int = 1, dim: int = -1, prepend: tensor = none, append: tensor = none) {
    let axis = _dimension(dim, input.ndim)
    _require(n >= 0, "needs an order that is not negative, but got {}", [n])
    let x = if _is(n, 0) or prepend == none and append == none {
        input
    } else {
        cat(_given(prepend) + [input] + _given(append), axis)
    }
    for _ in list(range(n)) {
        let size = x.shape[axis]
        let before, after = [narrow(x, axis, minimum(start, size), maximum(size - 1, 0)) for start in [0, 1]]
        x = if x.dtype == bool { after != before } else { after - before }
    }
    clone(x)
}

# The different elements, or with `dim` the different slices, sorted. It also takes a list of strings, for categories.
fn unique(input, sorted: bool = true, return_inverse: bool = false, return_counts: bool = false, dim: int = none) {
    if dim != none and not _is_tensor(input) { _needs("a tensor for `dim` to apply to", input) }
    let different, inverse = if dim != none {
        _unique_slices(movedim(input, _dimension(dim, input.ndim), 0))
    } else if _is_tensor(input) {
        _unique_elements(input)
    } else {
        _unique_strings(input)
    }
    let count = len(different)
    if dim != none { different = movedim(different, 0, dim) }
    let results = [different] + (if _constant(return_inverse, "`return_inverse`") { [inverse] } else { [] })
    if _constant(return_counts, "`return_counts`") {
        let positions = flatten(inverse)
        results += [@on([inverse]) { scatter_add(zeros(count, dtype=i64), 0, positions, ones_like(positions)) }]
    }
    if len(results) == 1 { different } else { results }
}

fn _unique_elements(input) => @on([input]) {
    let ascending, order = sort(flatten(input))
    let is_first = (ascending != roll(ascending, 1)) | (_iota(order.shape, 0) == 0)
    ascending[is_first], _reshape(scatter(order, 0, order, cumsum(is_first, 0) - 1), input.shape)
}

# Sorts by each column in turn, from the last.
fn _unique_slices(slices: tensor[count, ...]) => @on([slices]) {
    let rows, order = _reshape(slices, [count, _product(slices.shape[1:])]), arange(count)
    for column in flip(rows.T, 0) {
        order = order[argsort(column[order])]
    }
    let is_first = _cast(any(rows[order] != rows[roll(order, 1)], 1), bool) | (_iota([count], 0) == 0)
    slices[order[is_first]], scatter(order, 0, order, cumsum(is_first, 0) - 1)
}

fn searchsorted(
    sorted_sequence: tensor[..., size],
    input,
    *,
    out_int32: bool = false,
    right: bool = false,
    side: str = none,
    sorter: tensor = none,
) => @on([sorted_sequence, input, sorter]) {
    if side != none and _choice(side, "side", ["left", "right"]) == "left" and right {
        _fail("got `side=\"left\"` and `right=true`", none)
    }
    let dtype, batch = _common_dtype([sorted_sequence, input]), sorted_sequence.shape[:-1]
    let values = _without_bools(tensor(input, dtype), u8)
    _require(
        len(batch) == 0 or values.shape[:-1] == batch,
        "cannot look up the shape {} in {}",
        [values.shape, sorted_sequence.shape],
    )
    if sorter != none { _check_shape(sorter, "sorter", sorted_sequence.shape) }
    let ascending =
        _cast(if sorter == none { sorted_sequence } else { gather(sorted_sequence, -1, sorter) }, values.dtype)
    let rows = pad(_reshape(ascending, [_product(batch), size]), [0, 1])
    let flat = _reshape(values, [len(rows), if len(batch) == 0 { numel(values) } else { values.shape[-1] }])
    let found =
        _bisect(rows, flat, fn(item, value) => ~(if right or side == "right" { item > value } else { item >= value }))
    _cast(_reshape(found, values.shape), if _constant(out_int32, "`out_int32`") { i32 } else { i64 })
}

fn bucketize(input, boundaries: tensor[_], *, out_int32: bool = false, right: bool = false) {
    searchsorted(boundaries, input, out_int32, right)
}

fn isin(elements, test_elements, *, assume_unique: bool = false, invert: bool = false) =>
        @on([elements, test_elements]) {
    if not _is_tensor(elements) and not _is_tensor(test_elements) {
        _needs("a tensor", elements, "for a list, write `x in items`")
    }
    let dtype = _common_dtype([elements, test_elements])
    let values, tests = tensor(elements, dtype), flatten(tensor(test_elements, dtype))
    # Sorting pays only for many.
    if _is(len(tests) <= 32, true) { return any(values[..., none] == tests, -1) != invert }
    if len(tests) == 0 { return full(values.shape, invert, bool) }
    let ascending = sort(tests).values
    let nearest = _bisect(ascending[none], flatten(values)[none], fn(item, value) => _without_bools(item, u8) < value)
    (_reshape(ascending[nearest], values.shape) == values) != invert
}

# Binary search: counts the elements of each row of `ascending`, except its last, that come before each value.
fn _bisect(ascending: tensor[_, size], values: tensor[_, _], is_before) {
    let found, left = zeros_like(values, i64), size
    while left > 1 {
        let step = left // 2
        found = where(is_before(gather(ascending, 1, found + (step - 1)), values), found + step, found)
        left -= step
    }
    found
}
