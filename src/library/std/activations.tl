# Activation functions.

fn relu(input) {
    if _dtype_of(input) == bool { _needs("numbers", input) }
    let result = maximum(input, 0)
    _differentiate_as(result, fn() => where(result == 0, 0, input))
}

fn sigmoid(input) => _on_reals(input, _logistic)
fn logsigmoid(input) => _on_floats(input, fn(x) => where(x < 0, x, 0) - log1p(exp(where(x < 0, x, -x))))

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

fn hardtanh(input, min_val: float = -1.0, max_val: float = 1.0) {
    _require(min_val <= max_val, "needs `min_val` to be at most `max_val`, but got {} and {}", [min_val, max_val])
    if _dtype_of(input) == bool { _needs("numbers", input) }
    if _can_be_infinite(input) { clamp(input, min_val, max_val) } else { clamp(input, int(min_val), int(max_val)) }
}

fn relu6(input) => hardtanh(input, 0, 6)
fn hardsigmoid(input) => _on_floats(input, fn(x) => relu6(x + 3) / 6)
fn hardswish(input) => _on_floats(input, fn(x) => x * relu6(x + 3) / 6)
fn mish(input) => _on_floats(input, fn(x) => x * tanh(softplus(x)))
fn selu(input) => _on_floats(input, fn(x) => 1.0507009873554805 * elu(x, 1.6732632423543772))

fn glu(input: tensor, dim: int = -1) {
    let size = input.shape[_dimension(dim, input.ndim)]
    _require(size % 2 == 0, "cannot halve a size of {}", [size])
    _on_floats(input, fn(x) => narrow(x, dim, 0, size // 2) * sigmoid(narrow(x, dim, size // 2, size // 2)))
}
