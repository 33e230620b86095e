# Choosing elements by index.

fn _check_indices(index) {
    if index.dtype not in [i64, i32] { _needs("i64 or i32 indices", index, "convert them with `.long()`") }
}

# `index` as i64, which is an error when the program runs unless each element is in `0..size`.
fn _checked(index, size) => _gather(_iota([size], 0), [index], index.shape)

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
        _require(fits, "got an index of shape {}, which is larger than {} in the dimension {}", [index.shape, other.shape, axis])
    }
}

fn gather(input: tensor, dim: int, index: tensor) => @on([input, index]) {
    let axis, source, ids = _axis(input, dim), _at_least_1d(input), _at_least_1d(index)
    if _is(numel(index), 0) { return zeros(index.shape, dtype=input.dtype) }
    _reshape(_gather(source, _picks_along(source, axis, ids), ids.shape), index.shape)
}

fn one_hot(input: tensor, num_classes: int = -1) => @on([input]) {
    _check_indices(input)
    let count = if _is(num_classes, -1) { int(amax(input)) + 1 } else { num_classes }
    _cast(_checked(input, count)[..., none] == _iota([count], 0), i64)
}

fn embedding(input: tensor, weight: tensor[count, width], padding_idx: int = none) => @on([input, weight]) {
    _check_indices(input)
    let ids = input[..., none]
    let rows = _gather(weight, [ids, input.ndim], input.shape + [width])
    if padding_idx == none { return rows }
    _require((-count <= padding_idx) & (padding_idx < count), "has no row {} among {}", [padding_idx, count])
    where(ids == padding_idx % count, detach(rows), rows)
}
