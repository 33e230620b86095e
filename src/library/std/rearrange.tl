# Moving, repeating and masking a tensor's elements.

fn flip(input: tensor, dims: sizes) {
    let flipped = _dimensions(input, dims)
    let coordinate = fn(axis, size) => if axis in flipped { [size - 1, [axis, -1]] } else { [0, [axis, 1]] }
    _window(input, input.shape, [coordinate(axis, size) for axis, size in enumerate(input.shape)])
}

fn roll(input: tensor, shifts, dims=[]) => @on([input]) {
    let shifts, dims = _listed(shifts), _listed(dims)
    if dims in [[], [none]] and len(shifts) == 1 { return _reshape(roll(flatten(input), shifts, 0), input.shape) }
    if len(shifts) != len(dims) or len(dims) == 0 {
        _fail(f"needs a shift for each dimension, but got {len(shifts)} for {len(dims)}", none)
    }
    for shift, dim in zip(shifts, dims) {
        input = _rolled(input, shift, _dimension(dim, input.ndim))
    }
    input
}

fn _rolled(input, shift: int, axis) {
    let size = input.shape[axis]
    let moved = shift % maximum(size, 1)
    _cat(_pieces(input, axis, [size - moved, moved])[::-1], axis)
}

fn repeat(input: tensor, repeats: sizes) {
    let added = len(repeats) - input.ndim
    if added < 0 { _fail(f"needs a count for each of {input.ndim} dimensions, but got {len(repeats)}", none) }
    let pairs = list(zip(repeats, [1] * added + input.shape))
    let copies = _window(input, leaves(pairs), [[0, [2 * (added + axis) + 1, 1]] for axis in _axes(input)])
    _reshape(copies, [_product(copies.shape[2 * at:2 * at + 2]) for at in range(len(pairs))])
}

fn tile(input: tensor, dims: sizes) => repeat(input, [1] * (input.ndim - len(dims)) + dims)

fn repeat_interleave(input: tensor, repeats=none, dim: int = none, *, output_size: int = none) =>
        @on([input, repeats]) {
    if repeats == none { return repeat_interleave(arange(numel(input), dtype=input.dtype), input, dim, output_size) }
    if dim == none { return repeat_interleave(flatten(input), repeats, 0, output_size) }
    let axis = _dimension(dim, input.ndim)
    let size = input.shape[axis]
    if _is_tensor(repeats) and not _is(numel(repeats), 1) {
        _require(repeats.shape == [size], "needs {} repeats, but got the shape {}", [size, repeats.shape])
        return index_select(input, axis, _repeated_positions(repeats, output_size))
    }
    let shape = input.shape[:axis] + [size, _one_number(repeats)] + input.shape[axis + 1:]
    let repeated = flatten(_expand(unsqueeze(input, axis + 1), shape), axis, axis + 1)
    if output_size != none {
        _require(output_size == repeated.shape[axis], "gives {} elements, not {}", [repeated.shape[axis], output_size])
    }
    repeated
}

# Repeats each position as often as `repeats` says, by counting how many runs have ended before each output.
fn _repeated_positions(repeats, total) {
    _check_indices(repeats)
    if total == none {
        let lowest, all = _item(_reduce("min", repeats, 0, false)), _item(sum(repeats))
        _require(lowest >= 0, "cannot repeat an element {} times", [lowest])
        total = all
    }
    let ends = cumsum(_bounds_checked(repeats, total + 1), 0)
    cumsum(narrow(_scatter(zeros(total + 1, dtype=i64), [ends], ones_like(ends), true), 0, 0, total), 0)
}

fn diag(input: tensor, diagonal: int = 0) => @on([input]) {
    if input.ndim == 2 { return input.diagonal(diagonal) }
    if input.ndim != 1 { _needs("a vector or a matrix", input) }
    _update(zeros([len(input) + abs(diagonal)] * 2, dtype=input.dtype), _diagonal_coordinates(diagonal, 0), input)
}

fn diag_embed(input: tensor[..., length], offset: int = 0, dim1: int = -2, dim2: int = -1) => @on([input]) {
    let batch = input.shape[:-1]
    let frame = zeros(batch + [length + abs(offset)] * 2, dtype=input.dtype)
    let matrices = _update(frame, _identity_window(input)[:-1] + _diagonal_coordinates(offset, len(batch)), input)
    movedim(matrices, [-2, -1], [dim1, dim2])
}

fn pixel_shuffle(input: tensor[..., channels, height, width], upscale_factor: int) {
    let factor, batch = upscale_factor, input.shape[:-3]
    _require(
        (factor > 0) & (channels % maximum(factor * factor, 1) == 0),
        "cannot spread {} channels by {}",
        [channels, factor],
    )
    let blocks = _reshape(input, batch + [channels // (factor * factor), factor, factor, height, width])
    _reshape(movedim(blocks, [-4, -3], [-3, -1]), batch + [blocks.shape[-5], height * factor, width * factor])
}

fn pixel_unshuffle(input: tensor[..., channels, height, width], downscale_factor: int) {
    let factor, batch = downscale_factor, input.shape[:-3]
    let divides = fn(size) => size % maximum(factor, 1) == 0
    _require(
        (factor > 0) & divides(height) & divides(width), "cannot shrink the size {} by {}", [[height, width], factor]
    )
    let blocks = _reshape(input, batch + [channels, height // factor, factor, width // factor, factor])
    _reshape(
        movedim(blocks, [-3, -1], [-4, -3]), batch + [channels * factor * factor, height // factor, width // factor]
    )
}

fn tril(input: tensor[..., rows, columns], diagonal: int = 0) => @on([input]) {
    where(_iota([columns], 0) <= _diagonal_columns(rows, columns, diagonal), input, false)
}

fn triu(input: tensor[..., rows, columns], diagonal: int = 0) => @on([input]) {
    where(_iota([columns], 0) >= _diagonal_columns(rows, columns, diagonal), input, false)
}

# The column where a diagonal crosses each row.
fn _diagonal_columns(rows, columns, diagonal) => _iota([rows, 1], 0) + clamp(diagonal, -rows, columns)
