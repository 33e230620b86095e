# Elementwise functions, which also take numbers.

fn abs(input) => _unary("abs", input)
fn neg(input) => -input
fn sqrt(input) => _unary("sqrt", input)
fn rsqrt(input) => _unary("rsqrt", input)
fn exp(input) => _unary("exp", input)
fn expm1(input) => _unary("expm1", input)
fn log(input) => _unary("log", input)
fn log1p(input) => _unary("log1p", input)
fn log2(input) => _unary("log2", input)
fn log10(input) => _unary("log10", input)
fn sin(input) => _unary("sin", input)
fn cos(input) => _unary("cos", input)
fn tan(input) => _unary("tan", input)
fn tanh(input) => _unary("tanh", input)
fn atan(input) => _unary("atan", input)
fn erf(input) => _unary("erf", input)
fn floor(input) => _unary("floor", input)
fn ceil(input) => _unary("ceil", input)
fn trunc(input) => _unary("trunc", input)

fn atan2(input, other) => _binary("atan2", input, other)
fn maximum(input, other) => _binary("max", input, other)
fn minimum(input, other) => _binary("min", input, other)
fn pow(input, exponent) => _binary("pow", input, exponent)
fn reciprocal(input) => 1 / input
fn square(input) => if _dtype_of(input) == bool { input ** 2 } else { input * input }

fn _dtype_of(input) => _common_dtype([input])

# Applies `f` to a float or a float tensor. Half-precision inputs are computed in f32 and rounded only at the end.
fn _on_floats(input, f) {
    if not _is_tensor(input) { return f(float(input)) }
    _check_float(input)
    _cast(f(_upcast(input)), input.dtype)
}

# As `_on_floats`, and integers become f32.
fn _on_reals(input, f) => _on_floats(if _can_be_infinite(input) { input } else { input * 1.0 }, f)

# The same for two operands, which `f` gets with one dtype and shape.
fn _on_both(input, other, f) => @on([input, other]) {
    if not _is_tensor(input) and not _is_tensor(other) { return f(float(input), float(other)) }
    let common, shape = _common_dtype([input, other]), (input != other).shape
    let dtype = if _is_float(common) { common } else { f32 }
    let widened = fn(x) => if _is_tensor(x) {
        _upcast(_cast(x, dtype))
    } else {
        full([], x, if dtype == f64 { f64 } else { f32 })
    }
    _cast(f(_expand(widened(input), shape), _expand(widened(other), shape)), dtype)
}

fn round(input, decimals: int = none) {
    if decimals == none { return _unary("round", input) }
    let scale = 10.0 ** abs(decimals)
    _on_floats(input, fn(x) => if decimals < 0 { round(x / scale) * scale } else { round(x * scale) / scale })
}

fn sign(input) {
    if _is_tensor(input) {
        if input.dtype == bool { return clone(input) }
        return _cast(input > 0, input.dtype) - _cast(input < 0, input.dtype)
    }
    let signs = where(input > 0, 1, where(input < 0, -1, 0))
    if _kind(input) == "float" { float(signs) } else { signs }
}

fn frac(input) => _on_floats(input, fn(x) => x - trunc(x))
fn copysign(input, other) => _on_both(input, other, fn(a, b) => where(atan2(b, -1.0) < 0, -abs(a), abs(a)))

fn fmod(input, other) => @on([input, other]) {
    if not _is_float(_common_dtype([input, other])) {
        let rest = input % other
        return where((rest != 0) & ((input < 0) != (other < 0)), rest - other, rest)
    }
    _on_both(input, other, fn(a, b) => where(a < 0, -(-a % abs(b)), a % abs(b)))
}

fn lerp(input, end, weight) => @on([input, end, weight]) {
    if _is_tensor(input) and _is_tensor(end) { _check_one_dtype(input, end) }
    if _is_tensor(input) and _is_tensor(weight) and weight.ndim > 0 { _check_one_dtype(input, weight) }
    _on_floats(input, fn(start) {
        let end, weight =
            [if _is_tensor(x) and _is_tensor(start) { _cast(x, start.dtype) } else { x } for x in [end, weight]]
        # Each half counts from its own end, so that both ends are exact.
        where(abs(weight) < 0.5, start + weight * (end - start), end - (end - start) * (1 - weight))
    })
}

fn clamp(input, min=none, max=none) => @on([input, min, max]) {
    if min == none and max == none { _fail("needs `min` or `max`", none) }
    let dtype = _common_dtype([value for value in [input, min, max] if value != none])
    if _is_tensor(input) and dtype in [u8, i8, i16, i32] {
        if _kind(min) == "int" { _check_bound(min, maximum(min, 0), dtype) }
        if _kind(max) == "int" { _check_bound(max, minimum(max, 0), dtype) }
    }
    let raised = if min == none { input } else { maximum(input, min) }
    let clamped = if max == none { raised } else { minimum(raised, max) }
    _differentiate_as(clamped, fn() => _cast(_clamp_surrogate(input, min, max, clamped), dtype))
}

# As in PyTorch, an element at a bound gets no gradient if the bound is a number, and half of it if the bound is a
# tensor. Between two equal tensor bounds, it gets the whole gradient.
fn _clamp_surrogate(input, min, max, clamped) {
    if not (_is_tensor(min) or _is_tensor(max)) {
        let is_above = if min == none { true } else { input > min }
        return where(if max == none { is_above } else { is_above & (input < max) }, input, 0)
    }
    if min == none or max == none { return clamped }
    where(min == max, where(input < min, min, where(input > max, max, input)), clamped)
}

# A bound beyond a dtype's range is harmless, unless it forces the elements out to `forced`.
fn _check_bound(bound, forced, dtype) {
    _require(
        (iinfo(dtype).min <= forced) & (forced <= iinfo(dtype).max),
        "got the bound {}, which {} cannot hold",
        [bound, dtype],
    )
}

fn where(condition, input, other) => _select(condition, input, other)
# As in PyTorch, `x.where(c, y)` is `where(c, x, y)`.
fn _method_where(input, condition, other) => _select(condition, input, other)

fn masked_fill(input: tensor, mask: tensor, value) => @on([input, mask, value]) {
    let is_scalar_tensor = _is_tensor(value) and value.ndim == 0
    where(mask, if is_scalar_tensor { _fill_value(value, input.dtype) } else { full([], value, input.dtype) }, input)
}

# Casts a 0-d tensor to `dtype`, with an error if it would overflow or wrap.
fn _fill_value(value, dtype) {
    let converted = _cast(value, dtype)
    if dtype in [value.dtype, bool, f64] { return converted }
    let fits = if _is_float(dtype) { isfinite(converted) == isfinite(value) } else { converted == _cast(value, i64) }
    _checked("fill value", fits, converted)
}

fn _can_be_infinite(input) => _is_float(_dtype_of(input))
fn isnan(input) => _binary("ne", input, input)
fn isinf(input) => if _can_be_infinite(input) { abs(input) == inf } else { input != input }
fn isfinite(input) => if _can_be_infinite(input) { abs(input) < inf } else { input == input }

fn isclose(input, other, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = false) => @on([input, other]) {
    if _is_tensor(input) and _is_tensor(other) { _check_one_dtype(input, other) }
    _require((rtol >= 0) & (atol >= 0), "needs tolerances that are not negative, but got {} and {}", [rtol, atol])
    let error = abs(input * 1.0 - other * 1.0)
    let close = (input == other) | (isfinite(error) & (error <= atol + abs(rtol * other)))
    close | (isnan(input) & isnan(other) & equal_nan)
}

fn nan_to_num(input, nan: float = none, posinf: float = none, neginf: float = none) => @on([input]) {
    if not _can_be_infinite(input) { return input }
    let limit = finfo(if _is_tensor(input) { input.dtype } else { f64 }).max
    let bounded = where(input == inf, _or(posinf, limit), where(input == -inf, _or(neginf, -limit), input))
    where(isnan(input), _or(nan, 0.0), bounded)
}
