# Pooling.

fn max_pool1d(
    input: tensor,
    kernel_size,
    stride=none,
    padding=0,
    dilation=1,
    ceil_mode: bool = false,
    return_indices: bool = false,
) {
    let kernel, steps, margins = _one_row_pools(kernel_size, stride, padding)
    let pooled = max_pool2d(
        _as_one_row(input), kernel, steps, margins, _in_one_row(dilation, "dilation", 1), ceil_mode, return_indices
    )
    tree_map(fn(x) => x[..., 0, :], pooled)
}

fn avg_pool1d(
    input: tensor, kernel_size, stride=none, padding=0, ceil_mode: bool = false, count_include_pad: bool = true
) {
    let kernel, steps, margins = _one_row_pools(kernel_size, stride, padding)
    avg_pool2d(_as_one_row(input), kernel, steps, margins, ceil_mode, count_include_pad)[..., 0, :]
}

fn _one_row_pools(kernel_size, stride, padding) {
    let steps = if stride == none or _is(stride == [], true) { none } else { _in_one_row(stride, "stride", 1) }
    _in_one_row(kernel_size, "kernel_size", 1), steps, _in_one_row(padding, "padding", 0)
}

fn max_pool2d(
    input: tensor,
    kernel_size,
    stride=none,
    padding=0,
    dilation=1,
    ceil_mode: bool = false,
    return_indices: bool = false,
) => @on([input]) {
    let pools = _pool_geometry(input, kernel_size, stride, padding, dilation, ceil_mode)
    let padded = _padded(input, pools.margins, -inf)
    let overlap_little = _is(_product(pools.kernel) <= 4 * _product(pools.stride), true)
    let largest = if overlap_little { _max_of_windows(padded, pools) } else { _max_by_axes(padded, pools) }
    if not _constant(return_indices, "`return_indices`") { return largest }
    let windows = _windows(padded, pools.counts, pools.kernel, pools.stride, pools.dilation)
    let place = _cast(_winners_in_windows(windows, largest, pools)[1][..., 0, 0], i64)
    let along = fn(axis, place) =>
        _iota(pools.counts, axis) * pools.stride[axis] + place * pools.dilation[axis] - pools.padding[axis]
    _with_indices(largest, along(0, place // pools.kernel[1]) * input.shape[-1] + along(1, place % pools.kernel[1]))
}

# The number of each place in a window, and that of each window's winner.
fn _winners_in_windows(windows, largest, pools) {
    let places = _cast(_iota(pools.kernel, 0) * pools.kernel[1] + _iota(pools.kernel, 1), i32)
    let is_input = _is_past_padding(pools, 0)[:, none, :, none] & _is_past_padding(pools, 1)[:, none, :]
    places, _winning_places(windows, largest[..., none, none], places, is_input, [-2, -1])
}

# Max pooling for windows that overlap little. The gradient goes through every place of every window.
fn _max_of_windows(padded, pools) {
    let windows = _windows(padded, pools.counts, pools.kernel, pools.stride, pools.dilation)
    let largest = _reduce("max", windows, [-2, -1], false)
    _differentiate_as(largest, fn() {
        let places, winners = _winners_in_windows(windows, largest, pools)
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
    for axis in list(range(rank))[::-1] {
        x = transpose(f(transpose(x, axis - rank, -1), axis), axis - rank, -1)
    }
    x
}

fn _bin_means(lines: tensor[..., size], count) {
    let bins, divisor = _iota([count, 1], 0), maximum(count, 1)
    let starts, ends = bins * size // divisor, _ceil_div((bins + 1) * size, divisor)
    let positions = starts + _iota([_ceil_div(size, divisor) + 1], 0)
    sum(where(positions < ends, lines[..., minimum(positions, size - 1)], 0), -1) / (ends - starts)[:, 0]
}
