# Reductions. `dim` is one dimension or a list of them; `none` and, as in PyTorch, `[]` mean all.

fn _reduced(input, dim) => _dimensions(input, if dim == [] { none } else { dim })
fn _count(input, dims) => _product([input.shape[dim] for dim in dims])

# Integers and bools are summed and multiplied as i64.
fn _accumulated(operation, input, dim, keepdim, dtype) {
    let dtype = _or(dtype, if _is_float(input.dtype) { input.dtype } else { i64 })
    let terms = _cast(input, dtype)
    _cast(_reduce(operation, _without_bools(terms, i64), _reduced(input, dim), keepdim), dtype)
}

fn _without_bools(x, dtype) => if x.dtype == bool { _cast(x, dtype) } else { x }

fn sum(input, dim=none, keepdim: bool = false, *, dtype: dtype = none) {
    if _is_tensor(input) { return _accumulated("sum", input, dim, keepdim, dtype) }
    if dim != none or dtype != none or not _is(keepdim, false) { _needs("a tensor for its options to apply to", input) }
    let total = 0
    for item in input {
        total = total + item
    }
    total
}

fn prod(input: tensor, dim: int = none, keepdim: bool = false, *, dtype: dtype = none) {
    _accumulated("prod", input, dim, keepdim, dtype)
}

fn mean(input: tensor, dim=none, keepdim: bool = false, *, dtype: dtype = none) {
    let dims = _reduced(input, dim)
    _on_floats(_as(input, dtype), fn(x) => _reduce("sum", x, dims, keepdim) / _count(x, dims))
}

fn var(input: tensor, dim=none, unbiased: bool = none, keepdim: bool = false, *, correction: float = none) {
    _on_floats(input, fn(x) => _variance(x, dim, unbiased, keepdim, correction))
}

fn std(input: tensor, dim=none, unbiased: bool = none, keepdim: bool = false, *, correction: float = none) {
    _on_floats(input, fn(x) => _safe_sqrt(_variance(x, dim, unbiased, keepdim, correction)))
}

fn _variance(x, dim, unbiased, keepdim, correction) {
    if _kind(dim) == "bool" and unbiased == none { return _variance(x, none, dim, keepdim, correction) }
    if unbiased != none and correction != none { _fail("takes `unbiased` or `correction`, not both", none) }
    let dims = _reduced(x, dim)
    let freedom = _count(x, dims) - _or(correction, int(_or(unbiased, true)))
    _reduce("sum", square(x - mean(x, dims, true)), dims, keepdim) / maximum(freedom, 0)
}

fn norm(input: tensor, p="fro", dim=none, keepdim: bool = false, dtype: dtype = none) {
    if _kind(p) == "str" { _ = _choice(p, "p", ["fro"]) }
    _check_float(input)
    let order = if p == none or _kind(p) == "str" { 2 } else { _number(p) }
    _on_floats(_cast(input, _or(dtype, input.dtype)), fn(x) => _norm(x, order, dim, keepdim))
}

# The p-norm of a float tensor.
fn _norm(x, p, dim, keepdim) {
    let dims = _reduced(x, dim)
    if p < 0 { _require(_count(x, dims) > 0, "has no value for a negative `p` and the empty shape {}", [x.shape]) }
    if p == 2 { return _safe_sqrt(sum(x * x, dims, keepdim)) }
    if p == 1 { return sum(abs(x), dims, keepdim) }
    if p == 0 { return sum(x != 0, dims, keepdim, x.dtype) }
    if p == inf { return amax(abs(x), dims, keepdim) }
    if p == -inf { return amin(abs(x), dims, keepdim) }
    let result = sum(abs(x) ** p, dims, keepdim) ** (1 / p)
    _differentiate_as(result, fn() {
        let powers = where(x == 0, 0, where(x == 0, 1, abs(x)) ** p)
        where(result == 0, 1, sum(powers, dims, keepdim)) ** (1 / p)
    })
}

# A square root whose gradient at zero is zero, as a norm's is.
fn _safe_sqrt(squares) => _differentiate_as(sqrt(squares), fn() => sqrt(where(squares == 0, 1, squares)))

fn logsumexp(input: tensor, dim, keepdim: bool = false) => _on_floats(input * 1.0, fn(x) {
    let dims = _reduced(x, dim)
    let largest = _reduce("max", x, dims, true)
    let shift = detach(where(isinf(largest), 0, largest))
    let result = log(_reduce("sum", exp(x - shift), dims, true)) + shift
    if _constant(keepdim, "`keepdim`") { result } else { squeeze(result, dims) }
})

# Reduces to the minimum or maximum, or to its position. It is an error if there are no elements.
fn _extreme(operation, input, dim, keepdim) {
    let dims = _reduced(input, dim)
    let has_elements = _count(input, dims) > 0
    _require(has_elements, "has nothing to choose from in the dimensions {} of the shape {}", [dims, input.shape])
    _reduce(operation, input, dims, keepdim)
}

fn amax(input: tensor, dim=none, keepdim: bool = false) {
    _cast(_extreme("max", _without_bools(input, u8), dim, keepdim), input.dtype)
}

fn amin(input: tensor, dim=none, keepdim: bool = false) {
    _cast(_extreme("min", _without_bools(input, u8), dim, keepdim), input.dtype)
}

fn argmax(input: tensor, dim: int = none, keepdim: bool = false) => _extreme("argmax", input, dim, keepdim)
fn argmin(input: tensor, dim: int = none, keepdim: bool = false) => _extreme("argmin", input, dim, keepdim)

fn max(values: rest, dim: int = none, keepdim: bool = none) => _extremum(_largest(), values, dim, keepdim, false)
fn min(values: rest, dim: int = none, keepdim: bool = none) => _extremum(_smallest(), values, dim, keepdim, false)
fn _method_max(values: rest, dim: int = none, keepdim: bool = none) {
    _extremum(_largest(), values, dim, keepdim, true)
}
fn _method_min(values: rest, dim: int = none, keepdim: bool = none) {
    _extremum(_smallest(), values, dim, keepdim, true)
}

fn _largest() => {of_two: maximum, value: amax, position: argmax}
fn _smallest() => {of_two: minimum, value: amin, position: argmin}

# The forms of `max` and `min`: of a tensor, along its dimension, of two tensors, of a list, and of several numbers.
# In `max(x, 0)` the 0 is a dimension, unless `x` is 0-d; in `x.max(0)` it always is.
fn _extremum(best, values, dim, keepdim, is_method) {
    if len(values) == 0 { _fail("needs an argument", none) }
    let first = values[0]
    let has_dimension = _is_tensor(first) and (is_method or first.ndim > 0 or len(values) == 1)
    if has_dimension and (len(values) == 1 or not _is_tensor(values[1])) {
        if len(values) > 3 { _fail(f"takes at most 3 arguments for a tensor, but got {len(values)}", none) }
        if len(values) > 1 and _kind(values[1]) == "float" {
            _needs("a dimension", values[1], "`maximum`, `minimum` and `clamp` compare each element with a number")
        }
        if len(values) > 1 { dim = _only(dim, values[1]) }
        if len(values) > 2 { keepdim = _only(keepdim, values[2]) }
        if dim == none and keepdim != none { _fail("needs a `dim` to keep", none) }
        if dim == none { return best.value(first) }
        let keepdim = _or(keepdim, false)
        let position = fn(keepdim) => best.position(_without_bools(first, u8), dim, keepdim)
        let value = best.value(first, dim, keepdim)
        let surrogate = fn() => _at_positions(first, _axis(first, dim), position(true), keepdim)
        return _with_indices(_differentiate_as(value, surrogate), position(keepdim))
    }
    if dim != none or keepdim != none { _fail("takes `dim` and `keepdim` only with one tensor", none) }
    let items = if len(values) == 1 { list(first) } else { values }
    if len(items) == 0 { _fail("got an empty list", none) }
    let result = items[0]
    for item in items[1:] {
        result = best.of_two(_promoted_for(result, item), _promoted_for(item, result))
    }
    result
}

# Casts an integer tensor to i64 if `other` is an int that might wrap in the tensor's dtype.
fn _promoted_for(x, other) {
    if not _is_tensor(x) or _is_float(x.dtype) or _kind(other) != "int" { return x }
    if _is_constant(other) and other >= 0 and other < 128 { x } else { _cast(x, i64) }
}

# Gathers one position along `axis` with a masked sum, so that the gradient is elementwise and fuses, unlike a scatter.
fn _at_positions(x, axis, positions, keepdim) {
    if x.ndim == 0 { x } else { _reduce("sum", where(_iota(x.shape, axis) == positions, x, 0), axis, keepdim) }
}

fn any(input, dim=none, keepdim: bool = false) => _any_or_all("max", input, dim, keepdim)
fn all(input, dim=none, keepdim: bool = false) => _any_or_all("min", input, dim, keepdim)

# Unlike in the other reductions, `[]` means no dimension here. As in PyTorch, u8 stays u8.
fn _any_or_all(operation, input: tensor, dim, keepdim) {
    let found = _reduce(operation, _cast(_cast(input, bool), u8), dim, keepdim) > 0
    if input.dtype == u8 { _cast(found, u8) } else { found }
}

fn equal(input: tensor, other: tensor) => @on([input, other]) {
    input.shape == other.shape and _item(all(input == other))
}

fn allclose(input: tensor, other: tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = false) {
    _item(all(isclose(input, other, rtol, atol, equal_nan)))
}
