# Sequences of different lengths; and the tensors and numbers that a comprehension collects in a real loop.
#
# The loop carries a record. Items of one known shape are the `rows` of a tensor, so gradients pass through them. Any
# others lie end to end in `elements`, which doubles as it fills, and have their `shapes` on the host.

fn pad_sequence(sequences: list, batch_first: bool = false, padding_value=0.0, padding_side: str = "right") {
    if len(sequences) == 0 { _fail("needs at least one tensor", none) }
    for part in sequences {
        if not _is_tensor(part) or part.ndim == 0 { _needs("tensors that have rows", part) }
    }
    let longest, first = max([len(part) for part in sequences]), sequences[0]
    @on(sequences) {
        let padded = full([len(sequences), longest] + first.shape[1:], padding_value, first.dtype)
        for row, part in enumerate(sequences) {
            padded = _with_sequence(padded, row, part, padding_side)
        }
        if batch_first { padded } else { transpose(padded, 0, 1) }
    }
}

fn _with_sequence(padded, row, part, side) {
    let shapes = [padded.shape[2:], part.shape[1:]]
    _require(
        shapes[0] == shapes[1],
        "needs shapes that differ only in their first size, but got [n] + {} and [n] + {}",
        shapes,
    )
    let first = if _choice(side, "padding_side", ["right", "left"]) == "left" { padded.shape[1] - len(part) } else { 0 }
    _with_part(padded, [row, first], part[none])
}

# `like` has an item's `dtype`, its `shape` with `none` for the sizes that may differ, and whether the items `are_numbers`.
fn _no_items(like, length, is_filtered) {
    let items = {like, length: if is_filtered { none } else { length }, count: 0}
    if like.are_numbers {
        items.rows =
            zeros([length] + like.shape, dtype=if _is_float(like.dtype) { f64 } else { like.dtype }, device=cpu)
    } else if none not in like.shape {
        items.rows = zeros([length] + like.shape, dtype=like.dtype)
    } else {
        items.elements, items.used = zeros(0, dtype=like.dtype), 0
        items.shapes = zeros(length, len(like.shape), dtype=i64, device=cpu)
    }
    items
}

fn _with_item(items, item) {
    if "rows" in items {
        item = if items.like.are_numbers { @cpu { _tensor(item, items.rows.dtype) } } else { item }
        items.rows = _with_part(items.rows, [items.count], item[none])
    } else {
        let used = items.used + numel(item)
        if used > len(items.elements) {
            items.elements = _with_part(_room(items.elements, 2 * used), [0], items.elements)
        }
        items.elements = _with_part(items.elements, [items.used], flatten(item))
        items.shapes = @cpu { _with_part(items.shapes, [items.count], _tensor([item.shape], i64)) }
        items.used = used
    }
    items.count += 1
    items
}

fn _room(elements, size) => @on([elements]) { zeros(size, dtype=elements.dtype) }

fn _item_count(items) => _or(items.length, items.count)

fn _rows(items) => if items.length == none { items.rows[:items.count] } else { items.rows }

fn _check_tensors(items) {
    if items.like.are_numbers { _fail("needs tensors, but got numbers", "`tensor(...)` makes a tensor of numbers") }
}

# The greatest of each size among the items, or 0 if there are none.
fn _largest_shape(items) {
    let largest = @cpu { amax(_cat([zeros(1, len(items.like.shape), dtype=i64), items.shapes], 0), 0) }
    [_or(size, int(largest[axis])) for axis, size in enumerate(items.like.shape)]
}

# Calls `add(whole, position, item)` for each item of differing shapes, and gives the last `whole`.
fn _each_item(items, whole, add) {
    let start = 0
    for position in range(_item_count(items)) {
        let shape =
            [_or(size, @cpu { int(items.shapes[position, axis]) }) for axis, size in enumerate(items.like.shape)]
        whole = add(whole, position, _reshape(narrow(items.elements, 0, start, _product(shape)), shape))
        start += _product(shape)
    }
    whole
}

fn _collected_tensor(data, *, dtype: dtype = none, device: device = none) {
    if not data.like.are_numbers and len(data.like.shape) > 0 {
        _fail("needs numbers, but got tensors", "`stack` joins tensors")
    }
    let rows = @on([data.rows]) { _cast(_rows(data), _or(dtype, data.like.dtype)) }
    @on(device) { _unplaced(rows) }
}

fn _collected_stack(tensors, dim: int = 0) {
    _check_tensors(tensors)
    let rows = if "rows" in tensors { _rows(tensors) } else { _equal_rows(tensors) }
    let order, axis = _axes(rows)[1:], _dimension(dim, rows.ndim)
    _permute(rows, order[:axis] + [0] + order[axis:])
}

fn _equal_rows(items) {
    let shape = _largest_shape(items)
    _ = _each_item(items, none, fn(_, _, item) {
        _require(item.shape == shape, "needs tensors of one shape, but got {} and {}", [shape, item.shape])
    })
    _reshape(narrow(items.elements, 0, 0, _item_count(items) * _product(shape)), [_item_count(items)] + shape)
}

fn _collected_cat(tensors, dim: int = 0) {
    _check_tensors(tensors)
    if len(tensors.like.shape) == 0 { _fail("cannot join 0-d tensors", "`stack` can") }
    let axis = _dimension(dim, len(tensors.like.shape))
    if "rows" in tensors { return flatten(_collected_stack(tensors, axis), axis, axis + 1) }
    let shape = _largest_shape(tensors)
    shape[axis] = @cpu { int(sum(tensors.shapes[:, axis])) }
    let joined = _each_item(
        tensors,
        [_reshape(_room(tensors.elements, _product(shape)), shape), 0],
        fn(so_far, _, part) {
            let whole, start, others = so_far[0], so_far[1], part.shape
            others[axis] = shape[axis]
            _require(
                others == shape,
                f"needs shapes that differ only in dimension {axis}, but got {{}} in {{}}",
                [part.shape, shape],
            )
            [_with_part(whole, [0] * axis + [start], part), start + part.shape[axis]]
        },
    )
    joined[0]
}

fn _collected_pad_sequence(sequences, batch_first: bool = false, padding_value=0.0, padding_side: str = "right") {
    _check_tensors(sequences)
    if len(sequences.like.shape) == 0 { _fail("needs tensors that have rows, but got 0-d ones", none) }
    let padded = if "rows" in sequences {
        _rows(sequences)
    } else {
        let shape = [_item_count(sequences)] + _largest_shape(sequences)
        let filled = @on([sequences.elements]) { full(shape, padding_value, sequences.like.dtype) }
        _each_item(sequences, filled, fn(padded, row, part) => _with_sequence(padded, row, part, padding_side))
    }
    if batch_first { padded } else { transpose(padded, 0, 1) }
}
