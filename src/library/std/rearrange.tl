# Moving, repeating, padding and masking a tensor's elements.

fn flip(input: tensor, dims: sizes) {
    let flipped = _dimensions(input, dims)
    let coordinate = fn(axis, size) => if axis in flipped { [size - 1, [axis, -1]] } else { [0, [axis, 1]] }
    _window(input, input.shape, [coordinate(axis, size) for axis, size in enumerate(input.shape)])
}

fn roll(input: tensor, shifts, dims=[]) => @on([input]) {
    let shifts, dims = [if _kind(given) == "list" { given } else { [given] } for given in [shifts, dims]]
    if dims in [[], [none]] and len(shifts) == 1 { return _reshape(roll(flatten(input), shifts, 0), input.shape) }
    if len(shifts) != len(dims) or len(dims) == 0 { _fail(f"needs a shift for each dimension, but got {len(shifts)} for {len(dims)}", none) }
    for shift, dim in zip(shifts, dims) { input = _rolled(input, shift, _dimension(dim, input.ndim)) }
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

fn repeat_interleave(input: tensor, repeats=none, dim: int = none, output_size: int = none) => @on([input, repeats]) {
    if repeats == none { return repeat_interleave(arange(numel(input), dtype=input.dtype), input, dim, output_size) }
    if dim == none { return repeat_interleave(flatten(input), repeats, 0, output_size) }
    let axis = _dimension(dim, input.ndim)
    if _is_tensor(repeats) and not _is(numel(repeats), 1) {
        _require(repeats.shape == [input.shape[axis]], "needs {} repeats, but got the shape {}", [input.shape[axis], repeats.shape])
        return index_select(input, axis, _repeated_positions(repeats, output_size))
    }
    let shape = input.shape[:axis + 1] + [if _is_tensor(repeats) { _item(repeats) } else { repeats }] + input.shape[axis + 1:]
    let repeated = flatten(_expand(unsqueeze(input, axis + 1), shape), axis, axis + 1)
    if output_size != none {
        _require(output_size == repeated.shape[axis], "gives {} elements, not {}", [repeated.shape[axis], output_size])
    }
    repeated
}

# Each position, as often as `repeats` says: how many runs have ended so far.
fn _repeated_positions(repeats, total) {
    _check_indices(repeats)
    if total == none {
        let least, all = _item(_reduce("min", repeats, 0, false)), _item(sum(repeats))
        _require(least >= 0, "cannot repeat an element {} times", [least])
        total = all
    }
    let ends = cumsum(_checked(repeats, total + 1), 0)
    cumsum(narrow(_scatter(zeros(total + 1, dtype=i64), [ends], ones_like(ends), true), 0, 0, total), 0)
}

fn diag(input: tensor, diagonal: int = 0) => @on([input]) {
    if input.ndim == 2 { return input.diagonal(diagonal) }
    if input.ndim != 1 { _needs("a vector or a matrix", input) }
    _update(zeros([len(input) + abs(diagonal)] * 2, dtype=input.dtype), _diagonal_coordinates(diagonal, 0), input)
}

fn tril(input: tensor[..., _, _], diagonal: int = 0) => @on([input]) { where(_diagonals(input) <= diagonal, input, false) }
fn triu(input: tensor[..., _, _], diagonal: int = 0) => @on([input]) { where(_diagonals(input) >= diagonal, input, false) }

# The diagonal that each element of a matrix is on.
fn _diagonals(matrices) => _iota(matrices.shape[-2:], 1) - _iota(matrices.shape[-2:], 0)

fn pad(input: tensor, pad: list, mode: str = "constant", value=none) => @on([input, value]) {
    if len(pad) % 2 != 0 or len(pad) > 2 * input.ndim {
        _fail(f"needs two amounts for each of at most {input.ndim} dimensions, but got {len(pad)} amounts", none)
    }
    let edges = [_edges(input, input.ndim - 1 - pair, pad[2 * pair], pad[2 * pair + 1]) for pair in range(len(pad) // 2)]
    if _constant(mode, "`mode`") == "constant" { return _padded_with(input, edges, _or(value, 0)) }
    let sources = {reflect: _reflected, replicate: _replicated, circular: _wrapped}
    if mode not in sources { _needs("\"constant\", \"reflect\", \"replicate\" or \"circular\" for `mode`", mode) }
    if value != none { _require(_number(value) == 0, "takes no `value` in the mode {}", [mode]) }
    if input.ndim - len(edges) not in [1, 2] {
        let complaint = f"in the mode \"{mode}\" must leave one or two dimensions unpadded, not {input.ndim - len(edges)}"
        _fail(complaint, "`x[none]` adds a dimension, and amounts of 0 pad one with nothing")
    }
    let shape, picks = _padded_shape(input, edges), _axes(input)
    for edge in edges {
        let positions = _iota(shape[edge.axis:edge.axis + 1] + [1] * (input.ndim - 1 - edge.axis), 0)
        picks[edge.axis] = sources[mode](positions - edge.before, edge)
    }
    _gather(input, picks, shape)
}

# How one dimension is padded. Negative amounts leave only `kept` elements, from `first` on.
fn _edges(input, axis, before: int, after: int) {
    let size, first = input.shape[axis], maximum(-before, 0)
    {axis, size, before, after, first, kept: size - first - maximum(-after, 0)}
}

fn _padded_shape(input, edges) {
    let shape = input.shape
    for edge in edges {
        shape[edge.axis] += edge.before + edge.after
        _check_cut(edge, shape[edge.axis])
    }
    shape
}

fn _check_cut(edge, left) {
    if _is((edge.before >= 0) & (edge.after >= 0), true) { return }
    _require(left >= 0, "cannot pad a size of {} by {} and {}", [edge.size, edge.before, edge.after])
}

fn _padded_with(input, edges, value) {
    let padded = full(_padded_shape(input, edges), value, input.dtype)
    let coordinates = _whole(input)
    for edge in edges {
        _check_cut(edge, edge.kept)
        input = _along(input, edge.axis, edge.kept, [edge.first, [edge.axis, 1]])
        coordinates[edge.axis][0] = maximum(edge.before, 0)
    }
    let grown = [edge for edge in edges if not _is(maximum(edge.before, edge.after) <= 0, true)]
    if len(grown) == 0 { input } else { _update(padded, coordinates, input) }
}

# Each of these finds where the elements at some positions, inside the dimension or not, come from.
fn _reflected(positions, edge) {
    let widest, last = maximum(edge.before, edge.after), edge.size - 1
    _require(widest <= last, "cannot reflect {} elements in a size of {}: the edge is not repeated", [widest, edge.size])
    last - abs(last - abs(positions))
}

fn _replicated(positions, edge) {
    _require(edge.size > 0, "has no edge to replicate in a size of {}", [edge.size])
    clamp(positions, 0, edge.size - 1)
}

fn _wrapped(positions, edge) {
    let widest = maximum(edge.before, edge.after)
    _require(widest <= edge.kept, "cannot wrap {} elements around a size of {}", [widest, edge.kept])
    where(positions < edge.first, positions + edge.kept, where(positions < edge.first + edge.kept, positions, positions - edge.kept))
}
