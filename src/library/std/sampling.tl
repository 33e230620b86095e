# Sampling images and volumes at a grid of points.

fn affine_grid(theta: tensor[count, rank, _], size: list, align_corners: bool = false) => @on([theta]) {
    let fits = (len(size) in [4, 5]) and theta.shape == [size[0], len(size) - 2, len(size) - 1]
    _require(fits, "cannot make a grid of size {} from matrices of shape {}", [size, theta.shape])
    _on_floats(theta, fn(theta) {
        let sizes = size[2:]
        let column = fn(at) => _reshape(theta[..., at], [count] + [1] * len(sizes) + [rank])
        fn steps(axis) {
            let doubled = _cast(2 * _iota(sizes + [1], axis) + 1 - sizes[axis], theta.dtype)
            doubled / maximum(sizes[axis] - int(align_corners), 1)
        }
        # A point's first coordinate runs along the last dimension.
        sum([steps(axis) * column(len(sizes) - 1 - axis) for axis in range(len(sizes))]) + column(-1)
    })
}

fn grid_sample(
    input: tensor[count, channels, ...],
    grid: tensor[count, ...],
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = false,
) => @on([input, grid]) {
    let mode = _choice(mode, "mode", ["bilinear", "nearest", "bicubic"])
    let padding, sizes = _choice(padding_mode, "padding_mode", ["zeros", "border", "reflection"]), input.shape[2:]
    let fits = len(sizes) in [2, 3] and grid.ndim == input.ndim and grid.shape[-1] == len(sizes)
    _require(
        fits and _product(sizes) > 0, "cannot sample the shape {} at a grid of shape {}", [input.shape, grid.shape]
    )
    _check_one_dtype(input, grid)
    _on_floats(input, fn(x) {
        # Each tap has an index along every dimension so far, its weight, and whether it is inside.
        let taps = [{indices: [], weight: 1, is_inside: true}]
        for axis, size in enumerate(sizes) {
            let share = (_upcast(grid)[:, none, ..., len(sizes) - 1 - axis] + 1) / 2
            let position = if align_corners { share * (size - 1) } else { share * size - 0.5 }
            let along = _taps_at(position, mode, fn(at) => _padded_position(at, size, padding, align_corners))
            taps = _chain([[_with_tap(tap, at, weight, size) for at, weight in along] for tap in taps])
        }
        let shape = [count, channels] + grid.shape[1:-1]
        sum([
            where(tap.is_inside, _gather(x, [0, 1] + tap.indices, shape) * where(tap.is_inside, tap.weight, 0), 0)
            for tap in taps
        ])
    })
}

fn _with_tap(tap, at, weight, size) {
    let is_inside = (at >= 0) & (at < size)
    let index = _cast(where(is_inside, at, 0), i64)
    {indices: tap.indices + [index], weight: tap.weight * weight, is_inside: tap.is_inside & is_inside}
}

# The whole positions that a point reads along one dimension, each with its weight.
fn _taps_at(position, mode, padded) {
    if mode == "nearest" { return [[round(padded(position)), 1]] }
    if mode == "bilinear" { position = padded(position) }
    let first = floor(detach(position))
    let past = position - first
    if mode == "bilinear" { return [[first, 1 - past], [first + 1, past]] }
    # Keys' cubic with a = -0.75.
    let near, far = fn(x) => (1.25 * x - 2.25) * x * x + 1, fn(x) => ((3.75 - 0.75 * x) * x - 6) * x + 3
    [
        [padded(first + step), weight]
        for step, weight in enumerate([far(past + 1), near(past), near(1 - past), far(2 - past)], -1)
    ]
}

fn _padded_position(position, size, padding, align_corners) {
    if padding == "zeros" { return position }
    if padding == "reflection" {
        let edge, span = where(align_corners, 0.0, -0.5), maximum(size - int(align_corners), 1)
        let distance = where(position < edge, edge - position, position - edge)
        position = where(distance // span % 2 == 0, distance % span, span - distance % span) + edge
    }
    clamp(where(position == position, position, 0), 0, size - 1)
}
