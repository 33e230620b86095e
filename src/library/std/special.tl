# Inverse, hyperbolic and special functions, which also take numbers.

# `f`, whose derivative is `slope(x, f(x))`.
fn _with_slope(input, f, slope) {
    _on_reals(input, fn(x) => _with_backward(f, fn(args, y, g) => [g * slope(args[0], y)], [x]))
}

# The odd function that is `f` from 0 up.
fn _odd(f) => fn(x) {
    let y = f(abs(x))
    where(x == 0, x, where(x < 0, -y, y))
}

fn asin(input) => _with_slope(input, fn(x) => atan2(x, sqrt((1 - x) * (1 + x))), fn(x, _) => rsqrt(1 - x * x))
fn acos(input) => _with_slope(input, fn(x) => atan2(sqrt((1 - x) * (1 + x)), x), fn(x, _) => -rsqrt(1 - x * x))

fn sinh(input) {
    let near_zero = fn(grown) => 0.5 * (grown + grown / (grown + 1))
    _with_slope(input, _odd(fn(x) => where(x < 20, near_zero(expm1(x)), _half_exp(x))), fn(x, _) => cosh(x))
}

fn cosh(input) => _with_slope(input, fn(x) => _half_exp(abs(x)) + 0.5 * exp(-abs(x)), fn(x, _) => sinh(x))

# It is finite a little further than `exp` is.
fn _half_exp(x) => 0.5 * exp(x / 2) * exp(x / 2)

fn asinh(input) {
    let f = _odd(fn(x) => where(x > 1e8, log(x) + log(2.0), log1p(x + x * x / (1 + sqrt(1 + x * x)))))
    _with_slope(input, f, fn(x, _) => rsqrt(x * x + 1))
}

fn acosh(input) {
    let f = fn(x) => where(x > 1e8, log(x) + log(2.0), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))
    _with_slope(input, f, fn(x, _) => rsqrt(x * x - 1))
}

fn atanh(input) => _with_slope(input, fn(x) => 0.5 * (log1p(x) - log1p(-x)), fn(x, _) => 1 / (1 - x * x))
fn exp2(input) => _on_reals(input, fn(x) => 2.0 ** x)
fn erfc(input) => _unary("erfc", input)
fn erfinv(input) => _with_slope(input, _odd(_inverse_erf), fn(_, y) => sqrt(pi) / 2 * exp(y * y))

# Winitzki's estimate, and then Halley's steps. The tail uses `erfc`, which keeps its digits there.
fn _inverse_erf(x) {
    let tail = -log((1 - x) * (1 + x))
    let middle = 2 / (pi * 0.147) - tail / 2
    let y = sqrt(abs(sqrt(middle * middle + tail / 0.147) - middle))
    for _ in [1, 2, 3] {
        let step = where(x < 0.5, erf(y) - x, 1 - x - erfc(y)) * (sqrt(pi) / 2) * exp(y * y)
        y = y - step / (1 + y * step)
    }
    where(x == 1, inf, y)
}

fn lgamma(input) => _with_slope(input, fn(x) => _unary("lgamma", x), fn(x, _) => digamma(x))
fn digamma(input) =>
    _on_reals(input, fn(x) => if _is_tensor(x) { _cast(_digamma(_cast(x, f64)), x.dtype) } else { _digamma(x) })

# Reflects a negative `x`, steps up by ten, and ends in the asymptotic series.
fn _digamma(x) {
    let z, turn = where(x < 0, 1 - x, x), where(x < 0, x - round(x), 0.25)
    let far, series = z + 10, 0.0
    for factor in [1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12] {
        series = (series + factor) / (far * far)
    }
    let positive = log(far) - 0.5 / far - series - 1 / z - sum([1 / (z + step) for step in range(1, 10)])
    # A pole gives NaN, as 0 / 0.
    where(x < 0, positive - pi / tan(pi * turn) * (turn / turn), positive)
}

fn logit(input, eps: float = none) {
    let low = if eps == none { -inf } else { where(eps < 0, -inf, eps) }
    fn f(x) {
        let p = where(x < low, low, where(x > 1 - low, 1 - low, x))
        log(p / (1 - p))
    }
    # Outside of 0 to 1 the slope is NaN, as the result is.
    _with_slope(
        input, f, fn(x, _) => where((x < low) | (x > 1 - low), 0, 1 / (x * (1 - x)) + 0 * sqrt(detach(x * (1 - x))))
    )
}

fn logaddexp(input, other) {
    if not _is_float(_common_dtype([input, other])) and _is_tensor(input) { _check_float(input) }
    let gap = fn(a, b) => where(isinf(a) & (a == b), 0, a - b)
    let backward = fn(args, _, g) => [g * sigmoid(gap(args[0], args[1])), g * sigmoid(gap(args[1], args[0]))]
    _on_both(
        input,
        other,
        fn(a, b) => _with_backward(fn(a, b) => maximum(a, b) + log1p(exp(-abs(gap(a, b)))), backward, [a, b]),
    )
}

fn xlogy(input, other) {
    let f = fn(x, y) => where((x == 0) & (y == y), 0, x * log(y))
    let backward =
        fn(args, _, g) => [g * log(where((args[0] == 0) & (args[1] <= 0), 1, args[1])), g * args[0] / args[1]]
    _on_both(input, other, fn(x, y) => _with_backward(f, backward, [x, y]))
}

fn hypot(input, other) {
    let backward = fn(args, length, g) => [g * (side / length) for side in args]
    _on_both(input, other, fn(a, b) => _with_backward(_hypotenuse, backward, [a, b]))
}

# No square overflows or underflows.
fn _hypotenuse(a, b) {
    let long, short = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    where(isinf(a) | isinf(b), inf, long * sqrt(1 + square(short / where(long == 0, 1, long))))
}
