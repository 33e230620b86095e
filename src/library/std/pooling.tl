# Pooling and resizing images.

fn max_pool2d(input: tensor, kernel_size, stride=none, padding=0, dilation=1, ceil_mode: bool = false) => @on([input]) {
    let pools = _pool_geometry(input, kernel_size, stride, padding, dilation, ceil_mode)
    let padded = _padded(input, pools.margins, -inf)
    if _is(_product(pools.kernel) <= 4 * _product(pools.stride), true) { return _max_of_windows(padded, pools) }
    _max_by_axes(padded, pools)
}

# Max pooling for windows that overlap little. The gradient goes through every place of every window.
fn _max_of_windows(padded, pools) {
    let windows = _windows(padded, pools.counts, pools.kernel, pools.stride, pools.dilation)
    let largest = _reduce("max", windows, [-2, -1], false)
    _differentiate_as(largest, fn() {
        let places = _cast(_iota(pools.kernel, 0) * pools.kernel[1] + _iota(pools.kernel, 1), i32)
        let is_input = _is_past_padding(pools, 0)[:, none, :, none] & _is_past_padding(pools, 1)[:, none, :]
        let winners = _winning_places(windows, largest[..., none, none], places, is_input, [-2, -1])
        _reduce("sum", where(places == winners, windows, 0), [-2, -1], false)
    })
}

# Max pooling along the rows and then down the columns, so that the cost grows with a window's sides and not with its
# area. The gradient goes straight to each window's winner.
fn _max_by_axes(padded, pools) {
    let windows = fn(x, axis) => _along(
        x,
        x.ndim - 2 + axis,
        pools.counts[axis],
        [0, [x.ndim - 2 + axis, pools.stride[axis]], [x.ndim, pools.dilation[axis]]],
        [pools.kernel[axis]],
    )
    let of_rows = _reduce("max", windows(padded, 1), -1, false)
    let largest = _reduce("max", windows(of_rows, 0), -1, false)
    _differentiate_as(largest, fn() {
        fn winners(x, maxima, axis, is_input) {
            let places = _cast(_iota([pools.kernel[axis]], 0), i32)
            let place = _winning_places(windows(x, axis), maxima[..., none], places, is_input, [-1])[..., 0]
            _iota(place.shape, x.ndim - 2 + axis) * pools.stride[axis] + _cast(place, i64) * pools.dilation[axis]
        }
        let rows = winners(of_rows, largest, 0, _is_past_padding(pools, 0)[:, none, :])
        let columns, images = winners(padded, of_rows, 1, _is_past_padding(pools, 1)), _axes(padded)[:-2]
        let columns = _gather(columns, images + [rows, padded.ndim - 1], largest.shape)
        _gather(padded, images + [rows, columns], largest.shape)
    })
}

# For each window along an axis and each place in it, whether it comes after the padding at the start.
fn _is_past_padding(pools, axis) {
    let shape = [pools.counts[axis], pools.kernel[axis]]
    if _is(pools.padding[axis], 0) { return ones(shape, dtype=bool) }
    _iota(shape, 0) * pools.stride[axis] + _iota(shape, 1) * pools.dilation[axis] >= pools.padding[axis]
}

# The place in each window that gets the whole gradient. As in PyTorch, that is the last NaN, or else the first of the
# largest elements that is not padding.
fn _winning_places(windows, largest, places, is_input, dims) {
    let last = numel(places) - 1
    let ranks = where(windows != windows, last + places, where((windows == largest) & is_input, last - places, 0))
    abs(_reduce("max", ranks, dims, true) - last)
}

fn avg_pool2d(
    input: tensor,
    kernel_size,
    stride=none,
    padding=0,
    ceil_mode: bool = false,
    count_include_pad: bool = true,
    divisor_override: int = none,
) => @on([input]) {
    let pools = _pool_geometry(input, kernel_size, stride, padding, 1, ceil_mode)
    let windows = _windows(_padded(input, pools.margins, 0), pools.counts, pools.kernel, pools.stride, pools.dilation)
    let totals = _reduce("sum", _upcast(windows), [-2, -1], false)
    if divisor_override != none {
        _require(divisor_override != 0, "needs a `divisor_override` that is not zero", [])
        return _cast(totals / divisor_override, input.dtype)
    }
    let are_whole = _is(ceil_mode, false) and (_is(count_include_pad, true) or _is(pools.padding == [0, 0], true))
    if are_whole { return _cast(totals / _product(pools.kernel), input.dtype) }
    let counted = fn(axis) {
        let starts = _iota([pools.counts[axis]], 0) * pools.stride[axis] - pools.padding[axis]
        let margin = where(count_include_pad, pools.padding[axis], 0)
        minimum(starts + pools.kernel[axis], input.shape[axis - 2] + margin) - maximum(starts, -margin)
    }
    _cast(totals / outer(counted(0), counted(1)), input.dtype)
}

# The checked options for both axes, with the number of windows along each, and the padding that they need.
fn _pool_geometry(input, kernel_size, stride, padding, dilation, ceil_mode) {
    _check_images(input, 2)
    let kernel = _per_axis(kernel_size, 2, "kernel_size", 1)
    let stride = if stride == none or _is(stride == [], true) { kernel } else { _per_axis(stride, 2, "stride", 1) }
    let padding, dilation = _per_axis(padding, 2, "padding", 0), _per_axis(dilation, 2, "dilation", 1)
    let is_thin = _every([amount <= size // 2 for amount, size in zip(padding, kernel)])
    _require(is_thin, "can pad by half of the kernel size {} at most, but got {}", [kernel, padding])
    let sizes, reach, counts, margins = input.shape[-2:], _dilated_size(kernel, dilation), [], []
    for size, span, step, amount in zip(sizes, reach, stride, padding) {
        # With `ceil_mode` the last window may hang over the end, but may not start beyond the input.
        let after = amount + where(ceil_mode, minimum(step - 1, span - 1 - amount), 0)
        let count = (size + amount + after - span) // step + 1
        _require((count > 0) & (size > 0), "cannot fit a kernel that spans {} into the size {}", [reach, sizes])
        counts += [count]
        margins += [[amount, after]]
    }
    {kernel, stride, padding, dilation, counts, margins}
}

fn adaptive_avg_pool2d(input: tensor, output_size) => @on([input]) {
    _check_images(input, 2)
    let sizes = input.shape[-2:]
    let is_pair = _kind(output_size) == "list" and len(output_size) == 2
    let given = if is_pair { [_or(wanted, size) for wanted, size in zip(output_size, sizes)] } else { output_size }
    let wanted = _per_axis(given, 2, "output_size", 0)
    _require(_product(sizes) > 0, "has nothing to average in an input of size {}", [sizes])
    if _every([_is(count > 0, true) and _is(size % count, 0) for size, count in zip(sizes, wanted)]) {
        return avg_pool2d(input, [size // count for size, count in zip(sizes, wanted)])
    }
    _on_floats(input, fn(x) => _each_axis(x, 2, fn(lines, axis) => _bin_means(lines, wanted[axis])))
}

# Applies `f(lines, axis)`, which works on the last dimension, to each of the last `rank` dimensions, innermost first.
fn _each_axis(x, rank, f) {
    for axis in list(range(rank))[::-1] { x = transpose(f(transpose(x, axis - rank, -1), axis), axis - rank, -1) }
    x
}

fn _bin_means(lines: tensor[..., size], count) {
    let bins, divisor = _iota([count, 1], 0), maximum(count, 1)
    let starts, ends = bins * size // divisor, _ceil_div((bins + 1) * size, divisor)
    let positions = starts + _iota([_ceil_div(size, divisor) + 1], 0)
    sum(where(positions < ends, lines[..., minimum(positions, size - 1)], 0), -1) / (ends - starts)[:, 0]
}

# `mode` is "nearest" or "bilinear".
fn interpolate(
    input: tensor,
    size=none,
    scale_factor=none,
    mode: str = "nearest",
    align_corners: bool = none,
    recompute_scale_factor: bool = none,
    antialias: bool = false,
) => @on([input]) {
    let is_nearest, rank = _choice(mode, "mode", ["nearest", "bilinear"]) == "nearest", input.ndim - 2
    if input.dtype != u8 { _check_float(input) }
    if rank not in (if is_nearest { [1, 2, 3] } else { [2] }) {
        let sizes = if is_nearest { "...] with 3 to 5 dimensions" } else { "height, width]" }
        _needs(f"an input of shape [batch, channels, {sizes}", input, "`x[none]` adds a dimension")
    }
    let antialias = _constant(antialias, "`antialias`")
    if is_nearest and (align_corners != none or antialias) {
        _fail("takes `align_corners` and `antialias` only with `mode=\"bilinear\"`", none)
    }
    let wanted, steps = _resized(input.shape[2:], size, scale_factor, _or(recompute_scale_factor, false))
    if is_nearest { return _each_axis(input, rank, fn(lines, axis) => _nearest(lines, wanted[axis], steps[axis])) }
    let blended = fn(lines, axis) => _linear(lines, wanted[axis], steps[axis], _or(align_corners, false), antialias)
    _cast(_each_axis(_upcast(input), 2, blended), input.dtype)
}

# The sizes of the result, and how far a step along each goes in the input.
fn _resized(sizes, size, scale_factor, recomputes) {
    if (size == none) == (scale_factor == none) { _fail("needs either `size` or `scale_factor`", none) }
    let rank, given = len(sizes), _or(size, scale_factor)
    let factors = [_number(factor) for factor in (if _kind(given) == "list" { given } else { [given] * rank })]
    if len(factors) != rank { _needs(f"a list of {rank}, for the dimensions after the channels", given) }
    # A whole factor keeps a run-time size exact.
    fn scaled(length, factor) => if _is(factor % 1 == 0, true) { length * int(factor) } else { floor(length * factor) }
    let wanted = if size != none {
        _per_axis(size, rank, "size", 1)
    } else {
        [scaled(length, factor) for length, factor in zip(sizes, factors)]
    }
    _require(_every([length > 0 for length in sizes + wanted]), "cannot resize {} to {}", [sizes, wanted])
    if size != none { _require(not recomputes, "takes `recompute_scale_factor` only with `scale_factor`", []) }
    let by_sizes = (size != none) | recomputes
    fn step(length, count, factor) => where(by_sizes | (length == count), length / count, 1 / factor)
    wanted, [step(length, count, factor) for length, count, factor in zip(sizes, wanted, factors)]
}

fn _nearest(lines: tensor[..., size], count, step) {
    if _is(count == 2 * size, true) { return flatten(_expand(lines[..., none], lines.shape + [2]), -2) }
    lines[..., minimum(_cast(_cast(_iota([count], 0), f32) * step, i64), size - 1)]
}

fn _linear(lines: tensor[..., size], count, step, aligns, antialias) {
    let step = where(aligns, where(count > 1, (size - 1) / maximum(count - 1, 1), 0.0), step)
    let outputs = _cast(_iota([count, 1], 0), if lines.dtype == u8 { f64 } else { lines.dtype })
    let positions, weights =
        if antialias { _triangle_taps(outputs, size, step) } else { _two_taps(outputs, size, step, aligns) }
    let taken = lines[..., minimum(positions, size - 1)]
    if lines.dtype != u8 { return sum(taken * weights, -1) }

    # Bytes are blended as in PyTorch, with 16-bit fixed-point weights that are as precise as the largest weight allows.
    let inside = where(positions < size, weights, 0)
    let weights = inside / sum(inside, -1, true)
    let unit = 2.0 ** minimum(ceil(log2(32767.5 / amax(weights))) - 1, 22)
    _cast(minimum(sum(taken * floor(weights * unit + 0.5), -1) / unit + 0.5, 255), u8)
}

# The positions that each output blends, and their weights. A position past the end stands for the last.
fn _two_taps(outputs, size, step, aligns) {
    let half = where(aligns, 0.0, 0.5)
    let centres = maximum((outputs + half) * step - half, 0)
    let first = minimum(floor(centres), size - 1)
    let share, side = minimum(centres - first, 1), _iota([2], 0)
    _cast(first, i64) + side, where(side == 0, 1 - share, share)
}

fn _triangle_taps(outputs, size, step) {
    let centres, radius = (outputs + 0.5) * step, maximum(step, 1.0)
    let positions = _cast(maximum(centres - radius + 0.5, 0), i64) + _iota([2 * ceil(radius) + 1], 0)
    let heights = where(positions < size, maximum(1 - abs((positions - centres + 0.5) / radius), 0), 0)
    positions, heights / sum(heights, -1, true)
}
