# The module `fft`. Its transforms take any length.

fn fft(input, n: int = none, dim: int = -1, norm: str = none) => _transformed("fft", input, [n], [dim], norm)
fn ifft(input, n: int = none, dim: int = -1, norm: str = none) => _transformed("ifft", input, [n], [dim], norm)
fn rfft(input, n: int = none, dim: int = -1, norm: str = none) => _transformed("rfft", input, [n], [dim], norm)
fn irfft(input, n: int = none, dim: int = -1, norm: str = none) => _transformed("irfft", input, [n], [dim], norm)
fn fft2(input, s: list = none, dim=(-2, -1), norm: str = none) => _transformed("fft", input, s, dim, norm)
fn ifft2(input, s: list = none, dim=(-2, -1), norm: str = none) => _transformed("ifft", input, s, dim, norm)
fn rfft2(input, s: list = none, dim=(-2, -1), norm: str = none) => _transformed("rfft", input, s, dim, norm)
fn irfft2(input, s: list = none, dim=(-2, -1), norm: str = none) => _transformed("irfft", input, s, dim, norm)
fn fftn(input, s: list = none, dim=none, norm: str = none) => _transformed("fft", input, s, dim, norm)
fn ifftn(input, s: list = none, dim=none, norm: str = none) => _transformed("ifft", input, s, dim, norm)
fn rfftn(input, s: list = none, dim=none, norm: str = none) => _transformed("rfft", input, s, dim, norm)
fn irfftn(input, s: list = none, dim=none, norm: str = none) => _transformed("irfft", input, s, dim, norm)

fn fftfreq(n: int, d: float = 1.0, *, dtype: dtype = none, device: device = none) => @on(device) {
    let counts = _iota([n], 0)
    _frequencies(where(2 * counts < n, counts, counts - n), n * d, dtype)
}

fn rfftfreq(n: int, d: float = 1.0, *, dtype: dtype = none, device: device = none) => @on(device) {
    _frequencies(_iota([n // 2 + 1], 0), n * d, dtype)
}

fn _frequencies(cycles, duration, dtype) => _cast(_cast(cycles, f64) / duration, _sample_dtype(dtype))

fn fftshift(input: tensor, dim=none) => _half_turned(input, dim, 1)
fn ifftshift(input: tensor, dim=none) => _half_turned(input, dim, -1)

fn _half_turned(input, dim, direction) {
    let axes = _dimensions(input, dim)
    if len(axes) == 0 {
        clone(input)
    } else {
        roll(input, [direction * (input.shape[axis] // 2) for axis in axes], axes)
    }
}

# Between its steps, a complex signal is one tensor with its two parts along the first dimension.
fn _transformed(kind, input, sizes, dims, norm) => @on([input]) {
    if not (_is_tensor(input) or _is_complex(input) and kind != "rfft") {
        _needs(if kind == "rfft" { "a real tensor" } else { "a tensor" }, input)
    }
    let parts = [if _is_float(part.dtype) { part } else { _cast(part, f32) } for part in _parts(input)]
    _check_wide_float(parts[0])
    let steps = _transform_steps(kind, input.shape, sizes, dims)
    let signal = if kind == "rfft" { parts[0] } else { stack(parts) }
    for step in steps {
        signal = _transform_along(step.kind, signal, step.axis, step.length)
    }
    let count, norm = _product([step.length for step in steps]),
        _choice(_or(norm, "backward"), "norm", ["backward", "ortho", "forward"])
    let is_scaled = norm == (if kind in ["ifft", "irfft"] { "backward" } else { "forward" })
    let scaled = fn(x) => if norm == "ortho" { x * rsqrt(count) } else if is_scaled { x * (1 / count) } else { x }
    if kind == "irfft" { scaled(signal) } else { _pair(scaled(signal[0]), scaled(signal[1])) }
}

# The transforms of single dimensions, each counted from the end. The real one is along the last that `dims` names.
fn _transform_steps(kind, shape, sizes, dims) {
    let named = if dims != none { _listed(dims) } else { list(range(-len(_or(sizes, shape)), 0)) }
    let axes, steps = [_dimension(dim, len(shape)) - len(shape) for dim in named], []
    if len(axes) == 0 or len(_or(sizes, axes)) != len(axes) {
        _fail("needs at least one dimension, and a size for each", none)
    }
    for place, axis in enumerate(axes) {
        if axis in axes[:place] { _fail(f"got the dimension {named[place]} twice", none) }
        let step_kind = if place == len(axes) - 1 { kind } else if kind in ["fft", "rfft"] { "fft" } else { "ifft" }
        let given = if sizes == none or _is(sizes[place], -1) { none } else { sizes[place] }
        let length = _or(given, if step_kind == "irfft" { 2 * (shape[axis] - 1) } else { shape[axis] })
        _require(length > 0, "needs a length of at least 1, but got {}", [length])
        steps += [{kind: step_kind, axis, length}]
    }
    if kind == "rfft" { steps[::-1] } else { steps }
}

# Cuts or pads the signal to what a transform of this length takes, and transforms it without scaling.
fn _transform_along(kind, signal, axis, length) {
    let bins, is_real = length // 2 + 1, kind == "rfft"
    let wanted, given = if kind == "irfft" { bins } else { length }, if is_real { bins } else { length }
    let shape = signal.shape[int(not is_real):]
    let before, after = shape[:axis], shape[len(shape) + axis + 1:]
    let resized = pad(signal, [0, 0] * len(after) + [0, wanted - shape[axis]])
    let lines = _reshape(resized, [2] * int(not is_real) + [_product(before), wanted, _product(after)])
    let is_slow = lines.device != cpu and _is_constant(length) and _has_large_prime(length)
    let result = if is_slow { _by_convolution(kind, lines, length) } else { _fourier(kind, lines, given) }
    _reshape(result, [2] * int(kind != "irfft") + before + [given] + after)
}

# A GPU's work for each element grows with the length's prime factors.
fn _has_large_prime(length) {
    for factor in list(range(2, minimum(length, 512) + 1)) {
        length = _without_factor(length, factor)
    }
    length > 1
}

fn _without_factor(number, factor) => if number % factor == 0 {
    _without_factor(number // factor, factor)
} else {
    number
}

# Bluestein's algorithm: a convolution with a chirp, by transforms whose length is a power of two.
fn _by_convolution(kind, lines, length) {
    let size, sign = 2 ** ceil(log2(2 * length - 1)), if kind in ["fft", "rfft"] { -1 } else { 1 }
    fn chirp(steps) {
        let angles = _cast(steps * steps % (2 * length), f64) * (sign * pi / length)
        _pair(_cast(cos(angles), lines.dtype), sin(angles))
    }
    let spectrum = fn(z) => _transformed("fft", z, [size], [-2], none)
    let signal = if kind == "rfft" { lines } else { _pair(lines[0], lines[1]) }
    let steps, around = _iota([signal.shape[1], 1], 0), _iota([size, 1], 0)
    # Most frequencies of a real signal stand for their mirror images too.
    if kind == "irfft" { signal = signal * where((steps > 0) & (2 * steps < length), 2, 1) }
    let product = spectrum(signal * chirp(steps)) * spectrum(conj(chirp(minimum(around, size - around))))
    let count = if kind == "rfft" { length // 2 + 1 } else { length }
    let result = _transformed("ifft", product, [size], [-2], none)[:, :count] * chirp(_iota([count, 1], 0))
    if kind == "irfft" { result.real } else { stack(_parts(result)) }
}
