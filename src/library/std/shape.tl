# Shapes, views, and joining tensors.

fn size(input: tensor, dim: int = none) {
    if dim == none { input.shape } else { input.shape[_dimension(dim, input.ndim)] }
}

fn numel(input: tensor) => _product(input.shape)

fn reshape(input: tensor, shape: sizes) => _reshape(input, shape)
# With a dtype, it gives the same bytes as that.
fn view(input: tensor, size: sizes) {
    if len(size) == 1 and _kind(size[0]) == "dtype" { _viewed_as(input, size[0]) } else { _reshape(input, size) }
}
fn permute(input: tensor, dims: sizes) => _permute(input, dims)

# A 0-d tensor takes the dimensions 0 and -1.
fn _axis(input, dim) => _dimension(dim, maximum(input.ndim, 1))

# The numbers of the dimensions, as a list, so that a loop over them is unrolled.
fn _axes(input) => list(range(input.ndim))

# The coordinates of the window that shows a tensor as it is.
fn _identity_window(input) => [[0, [axis, 1]] for axis in _axes(input)]

fn flatten(input: tensor, start_dim: int = 0, end_dim: int = -1) {
    let first, last, shape = _axis(input, start_dim), _axis(input, end_dim), input.shape
    if first > last { _fail(f"cannot start at the dimension {first} and end at {last}", none) }
    _reshape(input, shape[:first] + [_product(shape[first:last + 1])] + shape[last + 1:])
}

fn unflatten(input: tensor, dim: int, sizes: list) {
    let axis = _dimension(dim, input.ndim)
    if len(sizes) == 0 { _needs("at least one size", sizes) }
    # A line alone shows what -1 stands for, even if the tensor is empty.
    _reshape(input, input.shape[:axis] + _reshape(_iota([input.shape[axis]], 0), sizes).shape + input.shape[axis + 1:])
}

fn squeeze(input: tensor, dim: sizes = none) {
    let dims, shape = _dimensions(input, dim), input.shape
    if dim == none {
        for size in shape {
            _ = _constant(size, "without a `dim`, each size that `squeeze` sees")
        }
    }
    for axis in dims {
        # The result's rank must be known at compile time, so a run-time size that `dim` names must be 1.
        _require(_is_constant(shape[axis]) or shape[axis] == 1, "cannot drop the dimension {} of {}", [axis, shape])
    }
    let is_dropped = fn(axis) => axis in dims and (not _is_constant(shape[axis]) or shape[axis] == 1)
    let kept = [axis for axis in _axes(input) if not is_dropped(axis)]
    let position = fn(axis) => len([other for other in kept if other < axis])
    let coordinates = [if axis in kept { [0, [position(axis), 1]] } else { [0] } for axis in _axes(input)]
    _window(input, [shape[axis] for axis in kept], coordinates)
}

fn unsqueeze(input: tensor, dim: int) {
    let axis = _dimension(dim, input.ndim + 1)
    _reshape(input, input.shape[:axis] + [1] + input.shape[axis:])
}

fn transpose(input: tensor, dim0: int, dim1: int) {
    let a, b = _axis(input, dim0), _axis(input, dim1)
    _permute(input, [if axis == a { b } else if axis == b { a } else { axis } for axis in _axes(input)])
}

fn movedim(input: tensor, source, destination) {
    let sources, places = [[_axis(input, dim) for dim in _listed(dims)] for dims in [source, destination]]
    if len(sources) != len(places) { _fail(f"got {len(sources)} dimensions and {len(places)} places for them", none) }
    _ = [_dimensions(input, dims) for dims in [sources, places]]
    let order = [axis for axis in _axes(input) if axis not in sources]
    for place in _axes(input) {
        order[place:place] = [axis for axis, wanted in zip(sources, places) if wanted == place]
    }
    _permute(input, order)
}

fn _listed(given) => if _kind(given) == "list" { given } else { [given] }

fn broadcast_to(input: tensor, size: sizes) => expand(input, size)

fn expand(input: tensor, size: sizes) {
    let added = len(size) - input.ndim
    let kept = fn(axis) => if axis >= added and added >= 0 { input.shape[axis - added] } else { -1 }
    _expand(input, [if _is(wanted, -1) { kept(axis) } else { wanted } for axis, wanted in enumerate(size)])
}

# `input` with `length` and `coordinate` for the dimension `axis`, and the further sizes `added` at the end.
fn _along(input, axis, length, coordinate, added=[]) {
    let shape, coordinates = input.shape, _identity_window(input)
    shape[axis], coordinates[axis] = length, coordinate
    _window(input, shape + added, coordinates)
}

fn narrow(input: tensor, dim: int, start: int, length: int) {
    let axis = _dimension(dim, input.ndim)
    let size = input.shape[axis]
    let first = if start < 0 { start + size } else { start }
    let fits = (first >= 0) & (length >= 0) & (first + length <= size)
    _require(fits, "cannot take {} from {} on among {}", [length, start, size])
    _along(input, axis, length, [first, [axis, 1]])
}

fn unfold(input: tensor, dimension: int, size: int, step: int) {
    let axis = _axis(input, dimension)
    if input.ndim == 0 { return unfold(input[none], 0, size, step)[0] }
    let length = input.shape[axis]
    _require(step > 0, "needs a positive step, but got {}", [step])
    _require((size >= 0) & (size <= length), "cannot fit a window of {} into a dimension of {}", [size, length])
    _along(input, axis, (length - size) // step + 1, [0, [axis, step], [input.ndim, 1]], [size])
}

fn diagonal(input: tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) {
    let row, column = _dimension(dim1, input.ndim), _dimension(dim2, input.ndim)
    if row == column { _fail(f"needs two different dimensions, but got {dim1} and {dim2}", none) }
    let kept = [axis for axis in _axes(input) if axis not in [row, column]]
    let coordinates = _identity_window(input)
    for position, axis in enumerate(kept) {
        coordinates[axis] = [0, [position, 1]]
    }
    coordinates[row], coordinates[column] = _diagonal_coordinates(offset, len(kept))
    let length = minimum(input.shape[row] - coordinates[row][0], input.shape[column] - coordinates[column][0])
    if not _is(offset, 0) { length = maximum(length, 0) }
    _window(input, [input.shape[axis] for axis in kept] + [length], coordinates)
}

# The row and the column of a diagonal that runs along `axis`.
fn _diagonal_coordinates(offset, axis) => [[maximum(-offset, 0), [axis, 1]], [maximum(offset, 0), [axis, 1]]]

fn split(tensor: tensor, split_size_or_sections, dim: int = 0) {
    let size, lengths = tensor.shape[_dimension(dim, tensor.ndim)], split_size_or_sections
    if _kind(lengths) != "list" { lengths = _equal_lengths(size, lengths) }
    for length in lengths {
        _require(length >= 0, "needs sizes that are not negative, but got {}", [lengths])
    }
    _require(sum(lengths) == size, "needs sizes that add up to {}, but got {}", [size, lengths])
    _pieces(tensor, dim, lengths)
}

fn _method_split(input: tensor, split_size, dim: int = 0) => split(input, split_size, dim)

# Splits `size` into as many pieces of `split_size` as fit, followed by the remainder.
fn _equal_lengths(size, split_size: int) {
    if _is(size, 0) and _is(split_size >= 0, true) { return [0] }
    _require(split_size > 0, "needs a positive size for the pieces, but got {}", [split_size])
    let whole, left = size // split_size, size % split_size
    if not (_is_constant(whole) and _is_constant(left)) { _ = _constant(whole + left, "the number of pieces") }
    [split_size] * whole + [left] * int(left > 0)
}

# A run-time size must give all the chunks, since a list's length cannot wait for the run.
fn chunk(input: tensor, chunks: int, dim: int = 0) {
    let size, count = input.shape[_dimension(dim, input.ndim)], _constant(chunks, "the number of chunks")
    _require(count > 0, "needs at least one chunk, but got {}", [count])
    let length = -(-size // count)
    if _is(size > 0, true) { return split(input, length, dim) }
    let last = size - (count - 1) * length
    _require((last > 0) | (size == 0), "cannot cut a run-time size of {} into {} chunks", [size, count])
    _pieces(input, dim, [length] * (count - 1) + [last])
}

fn unbind(input: tensor, dim: int = 0) => list(movedim(input, _dimension(dim, input.ndim), 0))

fn _pieces(input, dim, lengths) {
    let starts = [0] * len(lengths)
    for at, length in enumerate(lengths[:-1]) {
        starts[at + 1] = starts[at] + length
    }
    [narrow(input, dim, start, length) for start, length in zip(starts, lengths)]
}

fn meshgrid(tensors: sizes, indexing: str = "ij") => @on(tensors) {
    if _constant(indexing, "`indexing`") not in ["ij", "xy"] { _needs("\"ij\" or \"xy\" for `indexing`", indexing) }
    if len(tensors) == 0 { _fail("needs at least one tensor", none) }
    for part in tensors {
        if not _is_tensor(part) or part.ndim > 1 { _needs("vectors", part) }
        if part.dtype != tensors[0].dtype { _needs(f"vectors that are all {tensors[0].dtype}", part) }
    }
    let shape = [numel(part) for part in tensors]
    let grids = [_window(_at_least_1d(part), shape, [[0, [axis, 1]]]) for axis, part in enumerate(tensors)]
    if indexing == "xy" and len(grids) > 1 { [transpose(grid, 0, 1) for grid in grids] } else { grids }
}

fn cat(tensors: list, dim: int = 0) => _cat(tensors, dim)

fn stack(tensors: list, dim: int = 0) => @on(tensors) {
    for part in tensors {
        if not _is_tensor(part) { _needs("tensors", part, "`tensor(...)` makes a tensor of numbers") }
        let shape = tensors[0].shape
        _require(part.shape == shape, "needs tensors of one shape, but got {} and {}", [shape, part.shape])
    }
    _cat([unsqueeze(part, dim) for part in tensors], dim)
}
