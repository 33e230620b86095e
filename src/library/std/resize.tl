# Resizing.

# `mode` is "nearest", "linear", "bilinear", "bicubic" or "area".
fn interpolate(
    input: tensor,
    size=none,
    scale_factor=none,
    mode: str = "nearest",
    align_corners: bool = none,
    recompute_scale_factor: bool = none,
    antialias: bool = false,
) => @on([input]) {
    let mode, rank = _choice(mode, "mode", ["nearest", "linear", "bilinear", "bicubic", "area"]), input.ndim - 2
    let blends, is_for_images = mode not in ["nearest", "area"], mode in ["bilinear", "bicubic"]
    if input.dtype != u8 or mode in ["linear", "area"] { _check_float(input) }
    if rank not in (if is_for_images { [2] } else if blends { [1] } else { [1, 2, 3] }) {
        let sizes = if is_for_images {
            "height, width]"
        } else if blends {
            "length]"
        } else {
            "...] with 3 to 5 dimensions"
        }
        _needs(f"an input of shape [batch, channels, {sizes}", input, "`x[none]` adds a dimension")
    }
    if not blends and align_corners != none { _fail(f"takes no `align_corners` with `mode=\"{mode}\"`", none) }
    if _constant(antialias, "`antialias`") and not is_for_images {
        _fail("takes `antialias` only with the modes \"bilinear\" and \"bicubic\"", none)
    }
    let wanted, steps = _resized(input.shape[2:], size, scale_factor, _or(recompute_scale_factor, false))
    if mode == "nearest" {
        return _each_axis(input, rank, fn(lines, axis) => _nearest(lines, wanted[axis], steps[axis]))
    }
    let filter = {is_cubic: mode == "bicubic", aligns: _or(align_corners, false), antialias}
    fn resized(lines, axis) {
        if blends { _blended(lines, wanted[axis], steps[axis], filter) } else { _bin_means(lines, wanted[axis]) }
    }
    _cast(_each_axis(_upcast(input), rank, resized), input.dtype)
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

fn _blended(lines: tensor[..., size], count, step, filter) {
    let step = where(filter.aligns, where(count > 1, (size - 1) / maximum(count - 1, 1), 0.0), step)
    let outputs = _cast(_iota([count, 1], 0), if lines.dtype == u8 { f64 } else { lines.dtype })
    let positions, weights = if filter.antialias {
        _wide_taps(outputs, size, step, filter.is_cubic)
    } else {
        (if filter.is_cubic { _four_taps } else { _two_taps })(outputs, size, step, filter.aligns)
    }
    let taken = lines[..., minimum(positions, size - 1)]
    if lines.dtype != u8 { return sum(taken * weights, -1) }

    # Bytes are blended as in PyTorch, with 16-bit fixed-point weights that are as precise as the largest weight allows.
    let inside = where(positions < size, weights, 0)
    let weights = inside / sum(inside, -1, true)
    let unit = 2.0 ** minimum(ceil(log2(32767.5 / amax(weights))) - 1, 22)
    _cast(clamp(sum(taken * floor(weights * unit + 0.5), -1) / unit + 0.5, 0, 255), u8)
}

# The positions that each output blends, and their weights. A position past the end stands for the last.
fn _two_taps(outputs, size, step, aligns) {
    let half = where(aligns, 0.0, 0.5)
    let centres = maximum((outputs + half) * step - half, 0)
    let first = minimum(floor(centres), size - 1)
    let share, side = minimum(centres - first, 1), _iota([2], 0)
    _cast(first, i64) + side, where(side == 0, 1 - share, share)
}

# The taps that fall beyond an end are added to the one at that end.
fn _four_taps(outputs, size, step, aligns) {
    let half = where(aligns, 0.0, 0.5)
    let centres = (outputs + half) * step - half
    let reached = _cast(minimum(floor(centres), size - 1), i64) - 1 + _iota([4], 0)
    let weights, positions = _cubic(reached - centres, -0.75), maximum(reached[:, :1], 0) + _iota([4], 0)
    let is_same = clamp(reached, 0, size - 1)[:, none, :] == positions[:, :, none]
    positions, sum(where(is_same, weights[:, none, :], 0), -1)
}

# Pillow's filters, which widen as the image shrinks.
fn _wide_taps(outputs, size, step, is_cubic) {
    let centres, scale = (outputs + 0.5) * step, maximum(step, 1.0)
    let radius = if is_cubic { 2 * scale } else { scale }
    let positions = _cast(maximum(centres - radius + 0.5, 0), i64) + _iota([2 * ceil(radius) + 1], 0)
    let distances = (positions - centres + 0.5) / scale
    let heights =
        where(positions < size, if is_cubic { _cubic(distances, -0.5) } else { maximum(1 - abs(distances), 0) }, 0)
    positions, heights / sum(heights, -1, true)
}

# Keys's cubic convolution kernel, whose slope at a distance of 1 is `a`.
fn _cubic(distances, a) {
    let d = abs(distances)
    where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, where(d < 2, (((d - 5) * d + 8) * d - 4) * a, 0))
}
