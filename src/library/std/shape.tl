# Shapes, views, and joining tensors.

fn size(input: tensor, dim: int = none) {
    if dim == none { input.shape } else { input.shape[_dimension(dim, input.ndim)] }
}

fn numel(input: tensor) => _product(input.shape)

fn reshape(input: tensor, shape: sizes) => _reshape(input, shape)
fn view(input: tensor, size: sizes) => _reshape(input, size)
fn permute(input: tensor, dims: sizes) => _permute(input, dims)

# A 0-d tensor takes the dimensions 0 and -1.
fn _axis(input, dim) => _dimension(dim, maximum(input.ndim, 1))

# The numbers of the dimensions, as a list, so that a loop over them is unrolled.
fn _axes(input) => list(range(input.ndim))

fn flatten(input: tensor, start_dim: int = 0, end_dim: int = -1) {
    let first, last, shape = _axis(input, start_dim), _axis(input, end_dim), input.shape
    if first > last { _fail(f"cannot start at the dimension {first} and end at {last}", none) }
    _reshape(input, shape[:first] + [_product(shape[first:last + 1])] + shape[last + 1:])
}

fn squeeze(input: tensor, dim: sizes = none) {
    let dims, shape = _dimensions(input, dim), input.shape
    if dim == none {
        for size in shape { _ = _constant(size, "without a `dim`, each size that `squeeze` sees") }
    }
    for axis in dims {
        # The result's rank cannot wait for the run, so a run-time size that is named must be 1.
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

fn expand(input: tensor, size: sizes) {
    let added = len(size) - input.ndim
    let kept = fn(axis) => if axis >= added and added >= 0 { input.shape[axis - added] } else { -1 }
    _expand(input, [if _is(wanted, -1) { kept(axis) } else { wanted } for axis, wanted in enumerate(size)])
}

# `input` with `length` and `coordinate` for the dimension `axis`, and the further sizes `added` at the end.
fn _along(input, axis, length, coordinate, added=[]) {
    let shape, coordinates = input.shape, [[0, [other, 1]] for other in _axes(input)]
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

fn cat(tensors: list, dim: int = 0) => _cat(tensors, dim)

fn stack(tensors: list, dim: int = 0) => @on(tensors) {
    for part in tensors {
        if not _is_tensor(part) { _needs("tensors", part, "`tensor(...)` makes a tensor of numbers") }
        let shape = tensors[0].shape
        _require(part.shape == shape, "needs tensors of one shape, but got {} and {}", [shape, part.shape])
    }
    _cat([unsqueeze(part, dim) for part in tensors], dim)
}
