# Padding: the tensor is written into a larger one, whose margins are then filled through windows.

fn pad(input: tensor, pad: list, mode: str = "constant", value=none) => @on([input, value]) {
    if len(pad) % 2 != 0 or len(pad) > 2 * input.ndim {
        _fail(f"needs two amounts for each of at most {input.ndim} dimensions, but got {len(pad)}", none)
    }
    let edges = [_edges(input.ndim - 1 - pair, pad[2 * pair], pad[2 * pair + 1]) for pair in range(len(pad) // 2)]
    if _constant(mode, "`mode`") == "constant" { return _constant_pad(_cropped(input, edges), edges, _or(value, 0)) }
    let margins = {reflect: _reflected, replicate: _replicated, circular: _wrapped}
    if mode not in margins { _needs("\"constant\", \"reflect\", \"replicate\" or \"circular\" for `mode`", mode) }
    if value != none { _require(_number(value) == 0, "takes no `value` in the mode {}", [mode]) }
    if input.ndim - len(edges) not in [1, 2] {
        let complaint = f"in the mode \"{mode}\" must leave one or two dimensions alone, not {input.ndim - len(edges)}"
        _fail(complaint, "`x[none]` adds a dimension, and amounts of 0 pad one with nothing")
    }
    # As in PyTorch, what a negative amount cuts off is reflected and replicated, but does not wrap around.
    if mode == "circular" { return _extended(_cropped(input, edges), edges, _wrapped) }
    _cropped(_extended(input, edges, margins[mode]), edges)
}

# How many elements are added before and after those of one dimension, and how many are cut off there.
fn _edges(axis, before: int, after: int) {
    {axis, added: [maximum(before, 0), maximum(after, 0)], cut: [maximum(-before, 0), maximum(-after, 0)]}
}

fn _cropped(input, edges) {
    for edge in edges {
        if _is(sum(edge.cut), 0) { continue }
        let size = input.shape[edge.axis]
        _require(sum(edge.cut) <= size, "cannot cut {} elements off a size of {}", [sum(edge.cut), size])
        input = _along(input, edge.axis, size - sum(edge.cut), [edge.cut[0], [edge.axis, 1]])
    }
    input
}

fn _constant_pad(input, edges, value) {
    let shape, inside = input.shape, _identity_window(input)
    for edge in edges {
        shape[edge.axis] += sum(edge.added)
        inside[edge.axis][0] = edge.added[0]
    }
    let frame = full(shape, value, input.dtype)
    if _is(shape == input.shape, true) { clone(input) } else { _update(frame, inside, input) }
}

# Each margin includes the margins of the earlier dimensions, which fills the corners.
fn _extended(input, edges, margins) {
    let padded = _constant_pad(input, edges, 0)
    for edge in edges {
        let axis, size, before = edge.axis, input.shape[edge.axis], edge.added[0]
        let sources = margins(size, before, max(edge.added))
        for start, length, first in zip([0, before + size], edge.added, sources.firsts) {
            if _is(length, 0) { continue }
            let place = _identity_window(padded)
            place[axis][0] = start
            let coordinate = if sources.step == 0 { [before + first] } else { [before + first, [axis, sources.step]] }
            padded = _update(padded, place, _along(padded, axis, length, coordinate))
        }
    }
    padded
}

# Each mode says where among `size` elements its two margins start to read, and in which direction they go on.
fn _reflected(size, before, widest) {
    _require(widest < size, "cannot reflect {} elements in a size of {}: the edge is not repeated", [widest, size])
    {firsts: [before, size - 2], step: -1}
}

fn _replicated(size, before, widest) {
    _require(size > 0, "has no edge to replicate in a size of {}", [size])
    {firsts: [0, size - 1], step: 0}
}

fn _wrapped(size, before, widest) {
    _require(widest <= size, "cannot wrap {} elements around a size of {}", [widest, size])
    {firsts: [size - before, 0], step: 1}
}
