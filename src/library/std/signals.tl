# Signals.

fn hann_window(window_length: int, periodic: bool = true, *, dtype: dtype = none, device: device = none) =>
        @on(device) {
    let period = maximum(window_length - int(not periodic), 1)
    let window = 0.5 - 0.5 * cos(_cast(_iota([window_length], 0), f64) * (2 * pi / period))
    _cast(where(window_length == 1, 1, window), _sample_dtype(dtype))
}

# Of a real signal. The result is always complex.
fn stft(
    input: tensor[..., _],
    n_fft: int,
    hop_length: int = none,
    win_length: int = none,
    window: tensor[_] = none,
    center: bool = true,
    pad_mode: str = "reflect",
    normalized: bool = false,
    onesided: bool = true,
    return_complex: bool = true,
) => @on([input, window]) {
    _check_wide_float(input)
    if input.ndim > 2 { _needs("a signal, or a batch of them", input) }
    if not _is(return_complex, true) { _fail("always gives a complex result", "`view_as_real` splits it") }
    let width = _or(win_length, n_fft)
    _require((0 < width) & (width <= n_fft), "needs a window of 1 to {} samples, but got {}", [n_fft, width])
    if window != none { _check_shape(window, "window", [width]) }
    let taper = pad(_or(window, ones(width, dtype=input.dtype)), [(n_fft - width) // 2, (n_fft - width + 1) // 2])
    let padded = if _constant(center, "`center`") { pad(input[none], [n_fft // 2] * 2, pad_mode)[0] } else { input }
    let frames = unfold(padded, -1, n_fft, _or(hop_length, n_fft // 4)) * taper
    let norm = if _constant(normalized, "`normalized`") { "ortho" } else { none }
    _transformed(if _constant(onesided, "`onesided`") { "rfft" } else { "fft" }, frames, [none], [-1], norm).mT
}

# Band-limited, along the last dimension: `ceil(n * to_rate / from_rate)` samples. It runs on the host, and has no gradient.
fn resample(x: tensor[..., n], from_rate: int, to_rate: int) {
    _check_float(x)
    _require((from_rate > 0) & (to_rate > 0), "needs rates above 0, but got {} and {}", [from_rate, to_rate])
    _cast(_resample(_upcast(x), from_rate, to_rate, _ceil_div(n * to_rate, from_rate)), x.dtype)
}
