# Choosing elements by index.

fn _check_indices(index) {
    if index.dtype not in [i64, i32] { _needs("i64 or i32 indices", index, "convert them with `.long()`") }
}

# Returns `index` as i64, with a run-time check that each element is in `0..size`.
fn _bounds_checked(index, size) => _gather(_iota([size], 0), [index], index.shape)

fn _at_least_1d(x) => if x.ndim == 0 { x[none] } else { x }

# The picks of a gather or scatter that follows `index` along one dimension, and keeps its position along the others.
fn _picks_along(input, axis, index) {
    _check_indices(index)
    if index.ndim != input.ndim { _needs(f"an index with {input.ndim} dimensions", index) }
    let picks = _axes(input)
    picks[axis] = index
    _check_within(index, input, [other for other in _axes(input) if other != axis])
    picks
}

fn _check_within(index, other, axes) {
    for axis in axes {
        let fits = index.shape[axis] <= other.shape[axis]
        _require(fits, "got an index of shape {}, larger than {} in dimension {}", [index.shape, other.shape, axis])
    }
}

fn gather(input: tensor, dim: int, index: tensor) => @on([input, index]) {
    let axis, source, ids = _axis(input, dim), _at_least_1d(input), _at_least_1d(index)
    if _is(numel(index), 0) { return zeros(index.shape, dtype=input.dtype) }
    _reshape(_gather(source, _picks_along(source, axis, ids), ids.shape), index.shape)
}

fn take_along_dim(input: tensor, indices: tensor, dim: int = none) => @on([input, indices]) {
    if dim == none { return take_along_dim(flatten(input), flatten(indices), 0) }
    if indices.ndim != input.ndim { _needs(f"indices with {input.ndim} dimensions", indices) }
    let axis, shapes = _dimension(dim, input.ndim), [input.shape, indices.shape]
    let with_size = fn(shape, size) => shape[:axis] + [size] + shape[axis + 1:]
    let common = (zeros(with_size(shapes[0], 1)) + zeros(with_size(shapes[1], 1))).shape
    let source, ids = [_expand(x, with_size(common, x.shape[axis])) for x in [input, indices]]
    gather(source, axis, where(ids < 0, ids + input.shape[axis], ids))
}

fn index_select(input: tensor, dim: int, index: tensor) => @on([input, index]) {
    let axis, ids = _axis(input, dim), _index_vector(index)
    if input.ndim == 0 { return _reshape(index_select(input[none], 0, ids), []) }
    let shape, picks = input.shape, _axes(input)
    shape[axis], picks[axis] = len(ids), _reshape(ids, ids.shape + [1] * (input.ndim - 1 - axis))
    _gather(input, picks, shape)
}

fn _index_vector(index) {
    _check_indices(index)
    if index.ndim > 1 { _needs("a vector of indices", index, "`x[ids]` takes indices of any shape") }
    _at_least_1d(index)
}

fn scatter(input: tensor, dim: int, index: tensor, src=none, *, value=none) => @on([input, index, src, value]) {
    if (src == none) == (value == none) { _fail("needs either `src` or `value`", none) }
    let source = if _is_tensor(src) { src } else { full(index.shape, _or(src, value), input.dtype) }
    _scattered(input, dim, index, source, false)
}

fn scatter_add(input: tensor, dim: int, index: tensor, src: tensor) => @on([input, index, src]) {
    _scattered(input, dim, index, src, true)
}

fn scatter_reduce(input: tensor, dim: int, index: tensor, src: tensor, reduce: str, *, include_self: bool = true) =>
        @on([input, index, src]) {
    let how = _choice(reduce, "reduce", ["sum", "mean", "prod", "amax", "amin"])
    let counts = _scattered(zeros_like(input, i64), dim, index, ones_like(src, i64), true)
    let keeps_own = (counts == 0) | include_self
    if how in ["sum", "mean"] {
        let sums = _scattered(where(keeps_own, input, false), dim, index, src, true)
        if how == "sum" { return sums }
        return _cast(
            if _is_float(input.dtype) { sums / (counts + keeps_own) } else { sums // (counts + keeps_own) }, input.dtype
        )
    }
    _check_source(input, src)
    let places = flatten(gather(_reshape(arange(numel(input)), input.shape), dim, index))
    let values = flatten(_leading_slice(_at_least_1d(src), _at_least_1d(index).shape))
    let reduced = if how == "prod" {
        _scatter_product
    } else {
        fn(own, keeps_own, places, values) => _scatter_extreme(how, own, keeps_own, places, values)
    }
    _reshape(reduced(flatten(input), flatten(keeps_own), places, values), input.shape)
}

# Each place's factors are brought together, and the last of their running products is written last.
fn _scatter_product(own, keeps_own, places, values) {
    let ascending, order = sort(places)
    let products = _doubling_scan(values[order], searchsorted(ascending, ascending), fn(a, b) => a * b, true)
    where(keeps_own, own, true) * scatter(ones_like(own), 0, ascending, products)
}

# The best value is written last. Those that equal the result share its gradient.
fn _scatter_extreme(how, own, keeps_own, places, values) {
    let order, better = argsort(if how == "amax" { values } else { _reversed_order(values) }), if how == "amax" {
        maximum
    } else {
        minimum
    }
    let written = scatter(own, 0, places[order], values[order])
    let result = where(keeps_own, better(own, written), written)
    _differentiate_as(result, fn() {
        let own_wins, wins = keeps_own & (own == result), values == result[places]
        let sums = scatter_add(where(own_wins, own, 0), 0, places, where(wins, values, 0))
        _cast(sums / scatter_add(_cast(own_wins, i64), 0, places, _cast(wins, i64)), own.dtype)
    })
}

fn _scattered(input, dim, index, src, adds) {
    let axis, target, ids, source = _axis(input, dim), _at_least_1d(input), _at_least_1d(index), _at_least_1d(src)
    _check_source(input, src)
    if _is(numel(index), 0) { return input }
    let picks = _picks_along(target, axis, ids)
    if source.ndim != ids.ndim { _needs(f"a source with {ids.ndim} dimensions", src) }
    _check_within(ids, source, _axes(ids))
    _reshape(_scatter(target, picks, _leading_slice(source, ids.shape), adds), input.shape)
}

fn _check_source(input, source) {
    if source.dtype != input.dtype {
        _needs(f"a source of dtype {input.dtype}", source, f"convert it with `.to({input.dtype})`")
    }
}

# The first elements along each dimension.
fn _leading_slice(input, shape) => _window(input, shape, _identity_window(input))

fn index_add(input: tensor, dim: int, index: tensor, source: tensor, *, alpha=1) => @on([input, index, source]) {
    let axis, target, ids, rows = _axis(input, dim), _at_least_1d(input), _index_vector(index), _at_least_1d(source)
    _check_source(input, source)
    let shape = target.shape
    shape[axis] = len(ids)
    _require(rows.shape == shape, "needs a source of shape {}, but got {}", [shape, source.shape])
    let scaled = if _is(alpha, 1) { rows } else { rows * _factor(_number(alpha), input.dtype) }
    _reshape(_scatter(target, list(range(axis)) + [ids], _leading_slice(scaled, shape), true), input.shape)
}

# Converts `number` so that multiplying by it does not promote a tensor of this dtype.
fn _factor(number, dtype) => if _is_float(dtype) { number } else if dtype == bool { number != 0 } else { int(number) }

fn bincount(input: tensor[length], weights: tensor[length] = none, minlength: int = 0) => @on([input, weights]) {
    if _is_float(input.dtype) or input.dtype == bool { _needs("integers", input, "convert them with `.long()`") }
    _require(minlength >= 0, "needs a `minlength` that is not negative, but got {}", [minlength])
    let ids = _cast(input, i64)
    let lowest, highest = [_item(_reduce(end, ids, 0, false)) for end in ["min", "max"]]
    _require(lowest >= 0, "cannot count the negative number {}", [lowest])
    let counts = if weights == none { ones_like(ids) } else { _cast(weights, _single_or_double(weights.dtype)) }
    _scatter(zeros(maximum(highest + 1, minlength), dtype=counts.dtype), [ids], counts, true)
}

fn _single_or_double(dtype) => if dtype == f32 { f32 } else { f64 }

fn nonzero(input: tensor, *, as_tuple: bool = false) => @on([input]) {
    let positions, shape = _true_positions(_cast(input, bool)), _at_least_1d(input).shape
    let along = [positions // _product(shape[axis + 1:]) % size for axis, size in enumerate(shape)]
    if _constant(as_tuple, "`as_tuple`") { along } else { stack(along, 1)[:, :input.ndim] }
}

fn one_hot(input: tensor, num_classes: int = -1) => @on([input]) {
    _check_indices(input)
    let count = if _is(num_classes, -1) { maximum(int(amax(input)) + 1, 1) } else { num_classes }
    _require(count > 0, "needs at least one class, but got {}", [count])
    _cast(_bounds_checked(input, count)[..., none] == _iota([count], 0), i64)
}

# The weight may be [quantized](language.md#quantized-weights).
fn embedding(input: tensor, weight, padding_idx: int = none) {
    if _kind(weight) == "record" {
        _quantized_embedding(input, weight, padding_idx)
    } else {
        _embedding(input, weight, padding_idx)
    }
}

fn _embedding(input, weight: tensor[count, width], padding_idx) => @on([input, weight]) {
    _check_indices(input)
    let ids = input[..., none]
    let rows = _gather(weight, [ids, input.ndim], input.shape + [width])
    if padding_idx == none { return rows }
    _require((-count <= padding_idx) & (padding_idx < count), "has no row {} among {}", [padding_idx, count])
    where(ids == padding_idx % count, detach(rows), rows)
}
