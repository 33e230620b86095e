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
    let lowest = if dtype == u8 { 0 } else { -2 ** {i8: 7, i16: 15, i32: 31}[str(dtype)] }
    let highest = if dtype == u8 { 255 } else { -lowest - 1 }
    _require((lowest <= forced) & (forced <= highest), "got the bound {}, which {} cannot hold", [bound, dtype])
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
    _if_in_range(fits, converted)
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
    let largest = {f16: 65504.0, bf16: 3.3895313892515355e38, f32: 3.4028234663852886e38, f64: 1.7976931348623157e308}
    let limit = largest[str(if _is_tensor(input) { input.dtype } else { f64 })]
    let bounded = where(input == inf, _or(posinf, limit), where(input == -inf, _or(neginf, -limit), input))
    where(isnan(input), _or(nan, 0.0), bounded)
}

fn relu(input) {
    if _dtype_of(input) == bool { _needs("numbers", input) }
    let result = maximum(input, 0)
    _differentiate_as(result, fn() => where(result == 0, 0, input))
}

fn sigmoid(input) {
    _on_floats(if _can_be_infinite(input) { input } else { input * 1.0 }, _logistic)
}

# The surrogate differs by a constant on each side of zero, and never overflows.
fn _logistic(x) => _differentiate_as(1 / (1 + exp(-x)), fn() {
    let side = where(x < 0, -1.0, 1.0)
    side / (1 + exp(-side * x))
})

fn silu(input) => _on_floats(input, fn(x) => _differentiate_as(x / (1 + exp(-x)), fn() => x * _logistic(x)))
fn leaky_relu(input, negative_slope: float = 0.01) => _on_floats(input, fn(x) => where(x > 0, x, x * negative_slope))

fn elu(input, alpha: float = 1.0) => _on_floats(input, fn(x) => _safe_where(x > 0, x, fn(x) => alpha * expm1(x)))

fn softplus(input, beta: float = 1.0, threshold: float = 20.0) {
    _on_floats(input, fn(x) => _safe_where(x * beta > threshold, x, fn(x) => log1p(exp(x * beta)) / beta))
}

# Gives `x` where `stays`, and `f(x)` elsewhere. The inner `where` keeps an overflow in `f` from spoiling the gradient.
fn _safe_where(stays, x, f) => where(stays, x, f(where(stays, 0.0, x)))

fn gelu(input, *, approximate: str = "none") {
    if _constant(approximate, "`approximate`") == "none" {
        _on_floats(input, fn(x) => 0.5 * x * (1 + erf(x * sqrt(0.5))))
    } else if approximate == "tanh" {
        _on_floats(input, _tanh_gelu)
    } else {
        _needs("\"none\" or \"tanh\" for `approximate`", approximate)
    }
}

# `(1 + tanh(u)) / 2` is `1 / (1 + exp(-2 * u))`, which takes half the work, but whose derivative overflows.
fn _tanh_gelu(x) {
    let linear, cubic = sqrt(2 / pi), sqrt(2 / pi) * 0.044715
    let value = x / (1 + exp(x * (x * x * (-2 * cubic) + -2 * linear)))
    _differentiate_as(value, fn() => 0.5 * x * (1 + tanh(x * (x * x * cubic + linear))))
}
