# Making tensors.

fn tensor(data, *, dtype: dtype = none, device: device = none) => @on(device) {
    if _is_tensor(data) { return _as(data, dtype) }
    let result = _tensor(data, dtype)
    _with_gradient_for(data, result, fn() => _stacked(data, result.dtype))
}

# Routes the gradient of `result` through `surrogate` to the 0-d tensors among the `numbers` that it was made from. Inside
# `vmap` those may differ by row, and then cannot become numbers, so the surrogate is the result.
fn _with_gradient_for(numbers, result, surrogate) {
    fn of_tensors() {
        let has_tensors = true in [_is_tensor(leaf) for leaf in leaves(numbers)]
        if has_tensors { @on(result.device) { surrogate() } } else { none }
    }
    let mapped = if _mapped_row() == none { none } else { of_tensors() }
    if mapped == none { _differentiate_as(result, of_tensors) } else { _placed_like(mapped, result) }
}

fn _stacked(data, dtype) {
    if _kind(data) in ["tensor", "float", "int", "bool"] { return full([], data, dtype) }
    stack([_stacked(item, dtype) for item in data])
}

fn zeros(size: sizes, dtype: dtype = none, device: device = none) => full(size, 0.0, dtype, device)
fn ones(size: sizes, dtype: dtype = none, device: device = none) => full(size, 1.0, dtype, device)

fn full(size: list, fill_value, *, dtype: dtype = none, device: device = none) => @on(device) {
    let number = _number(fill_value)
    let result = _fill(size, number, _or(dtype, _common_dtype([number])))
    if not _is_tensor(fill_value) { return result }
    _with_gradient_for(fill_value, result, fn() => _expand(_cast(fill_value, result.dtype), result.shape))
}

fn zeros_like(input: tensor, *, dtype: dtype = none, device: device = none) => full_like(input, 0, dtype, device)
fn ones_like(input: tensor, *, dtype: dtype = none, device: device = none) => full_like(input, 1, dtype, device)

fn full_like(input: tensor, fill_value, *, dtype: dtype = none, device: device = none) => @on(_or(device, [input])) {
    full(input.shape, fill_value, _or(dtype, input.dtype))
}

# Also `arange(end)`.
fn arange(start=none, end=none, step=1, *, dtype: dtype = none, device: device = none) => @on(device) {
    let bounds = if end == none { [0, start, step] } else { [_or(start, 0), end, step] }
    let start, end, step = [_number(bound) for bound in bounds]
    let natural = _common_dtype([0, start, end, step])
    if dtype == bool { _needs("a dtype for numbers", dtype) }
    let counts_up = _is(step, 1)
    if not (counts_up and _is(start, 0)) or natural != i64 {
        let arrives = ((step > 0) & (start <= end)) | ((step < 0) & (start >= end))
        _require(arrives, "cannot get from {} to {} in steps of {}", [start, end, step])
    }
    let count = if natural != i64 { ceil((end - start) / step) } else { -((start - end) // step) }
    let positions = _iota([count], 0)
    let dtype = _or(dtype, natural)
    if counts_up and _is(start, 0) { return _cast(positions, dtype) }
    let is_whole = natural == i64 or not _is_float(dtype)
    _cast(if is_whole { int(start) + int(step) * positions } else { start + step * _cast(positions, f64) }, dtype)
}

fn linspace(start, end, steps: int, *, dtype: dtype = none, device: device = none) => @on(device) {
    let dtype = _or(dtype, f32)
    let first, last = [float(if _is_float(dtype) { bound } else { int(bound) }) for bound in [start, end]]
    let result = _spaced(first, last, steps, dtype)
    _with_gradient_for([start, end], result, fn() => _spaced(start, end, steps, dtype))
}

fn _spaced(start, end, steps, dtype) {
    let step = (end - start) / maximum(steps - 1, 1)
    let positions = _cast(_iota([steps], 0), f64)
    # Each half counts from its own end, so that both ends are exact.
    let exact = where(positions < (steps + 1) // 2, start + step * positions, end - step * (steps - 1 - positions))
    _cast(exact, dtype)
}

fn eye(n: int, m: int = none, *, dtype: dtype = none, device: device = none) => @on(device) {
    let shape = [n, _or(m, n)]
    _cast(_iota(shape, 0) == _iota(shape, 1), _or(dtype, f32))
}
