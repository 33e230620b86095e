# Convolutions. Each is one product of the weights with windows of the padded input, which are read in place. Halves are
# rounded once, after the bias is added.

fn conv1d(
    input: tensor,
    weight: tensor[_, _, _],
    bias: tensor = none,
    stride=1,
    padding=0,
    dilation=1,
    groups: int = 1,
) {
    _convolution(input, weight, bias, stride, padding, dilation, groups)
}

fn conv2d(
    input: tensor,
    weight: tensor[_, _, _, _],
    bias: tensor = none,
    stride=1,
    padding=0,
    dilation=1,
    groups: int = 1,
) {
    _convolution(input, weight, bias, stride, padding, dilation, groups)
}

fn conv3d(
    input: tensor,
    weight: tensor[_, _, _, _, _],
    bias: tensor = none,
    stride=1,
    padding=0,
    dilation=1,
    groups: int = 1,
) {
    _convolution(input, weight, bias, stride, padding, dilation, groups)
}

fn _convolution(input, weight, bias, stride, padding, dilation, groups) => @on([input, weight, bias]) {
    let rank = weight.ndim - 2
    let stride, dilation = _per_axis(stride, rank, "stride", 1), _per_axis(dilation, rank, "dilation", 1)
    _check_filters(input, weight, groups, weight.shape[1] * groups)
    let reach = _dilated_size(weight.shape[2:], dilation)
    let margins = _margins(padding, reach, stride)
    let padded = [size + sum(margin) for size, margin in zip(input.shape[-rank:], margins)]
    let fits = _every([size >= span for size, span in zip(padded, reach)])
    _require(fits, "cannot fit a kernel that spans {} into an input of size {} after padding", [reach, padded])
    let counts = [(size - span) // step + 1 for size, span, step in zip(padded, reach, stride)]
    let windows = _windows(_padded(input, margins, 0), counts, weight.shape[2:], stride, dilation)
    let filtered = _im2col_matmul(_upcast(windows), _upcast(weight), groups)
    # With very different numbers of channels and filters, the weight's gradient is cheaper from the windows.
    let is_balanced = (weight.shape[1] >= 16) | (weight.shape[1] * groups == weight.shape[0])
    let is_inside = _every([max(margin) < span for margin, span in zip(margins, reach)])
    if _is((stride == [1] * rank) & is_balanced & is_inside, true) {
        let surrogate = fn() => _convolved_by_inputs(input, _upcast(weight), margins, dilation, counts, groups)
        filtered = _differentiate_as(filtered, surrogate)
    }
    _biased(filtered, bias, rank, input.dtype)
}

# A surrogate for a convolution with a stride of 1, which sends each input to the outputs that it adds to. Its update
# overlaps, so it could not run. But that update's derivative is a view of windows, which makes the input's gradient
# one more convolution. The frame keeps the input's dtype, so that both operands of that convolution are halves if it is.
fn _convolved_by_inputs(input, weight, margins, dilation, counts, groups) {
    let rank, filters, kernel = len(counts), weight.shape[0], weight.shape[2:]
    let batched = _upcast(if input.ndim == rank + 2 { input } else { input[none] })
    let images, sizes, reach = batched.shape[0], batched.shape[2:], _dilated_size(kernel, dilation)
    let flipped = flip(weight, list(range(2, 2 + rank)))
    let by_taps = _reshape(flipped, [groups, filters // groups, weight.shape[1], _product(kernel)]).mT
    let rows = _reshape(by_taps, [groups, filters // groups * _product(kernel), weight.shape[1]])
    let columns = _reshape(transpose(batched, 0, 1), [groups, weight.shape[1], images * _product(sizes)])
    let terms = _reshape(rows @ columns, [filters] + kernel + [images] + sizes)
    let frame = _fill([images, filters] + [size + span - 1 for size, span in zip(sizes, reach)], 0, input.dtype)
    let sliding = [[0, [1 + axis, dilation[axis]], [2 + rank + axis, 1]] for axis in range(rank)]
    let sums = _update(frame, [[0, [1 + rank, 1]], [0, [0, 1]]] + sliding, _cast(terms, input.dtype))
    let inside = [[reach[axis] - 1 - margins[axis][0], [2 + axis, 1]] for axis in range(rank)]
    let outputs = _window(sums, [images, filters] + counts, [[0, [0, 1]], [0, [1, 1]]] + inside)
    _upcast(if input.ndim == rank + 2 { outputs } else { outputs[0] })
}

# The amounts before and after each axis.
fn _margins(padding, reach, stride) {
    if _kind(padding) != "str" { return [[amount, amount] for amount in _per_axis(padding, len(reach), "padding", 0)] }
    if _choice(padding, "padding", ["valid", "same"]) == "valid" { return [[0, 0] for _ in reach] }
    _require(stride == [1] * len(stride), "needs a stride of 1 for \"same\" padding, but got {}", [stride])
    [[(span - 1) // 2, span // 2] for span in reach]
}

fn conv_transpose1d(
    input: tensor,
    weight: tensor[_, _, _],
    bias: tensor = none,
    stride=1,
    padding=0,
    output_padding=0,
    groups: int = 1,
    dilation=1,
) {
    let steps, gaps = _in_one_row(stride, "stride", 1), _in_one_row(dilation, "dilation", 1)
    let margins, extra = _in_one_row(padding, "padding", 0), _in_one_row(output_padding, "output_padding", 0)
    conv_transpose2d(_as_one_row(input), weight[..., none, :], bias, steps, margins, extra, groups, gaps)[..., 0, :]
}

fn conv_transpose2d(
    input: tensor,
    weight: tensor[channels, _, _, _],
    bias: tensor = none,
    stride=1,
    padding=0,
    output_padding=0,
    groups: int = 1,
    dilation=1,
) => @on([input, weight, bias]) {
    let stride, dilation = _per_axis(stride, 2, "stride", 1), _per_axis(dilation, 2, "dilation", 1)
    let padding, extra = _per_axis(padding, 2, "padding", 0), _per_axis(output_padding, 2, "output_padding", 0)
    _check_filters(input, weight, groups, channels)
    let is_small = _every([added < maximum(step, gap) for added, step, gap in zip(extra, stride, dilation)])
    _require(is_small, "needs an `output_padding` below the stride or the dilation, but got {}", [extra])
    let sizes, reach = input.shape[-2:], _dilated_size(weight.shape[2:], dilation)
    let growth = [reach[axis] + extra[axis] - stride[axis] - padding[axis] for axis in [0, 1]]
    let height, width = [sizes[axis] * stride[axis] + growth[axis] - padding[axis] for axis in [0, 1]]
    _require((height > 0) & (width > 0), "would turn an input of size {} into {}", [sizes, [height, width]])

    let batched = if input.ndim == 4 { input } else { input[none] }
    let images, uncropped = [len(batched), weight.shape[1] * groups], [height + 2 * padding[0], width + 2 * padding[1]]
    let counts, dtype = [_ceil_div(size, step) for size, step in zip(uncropped, stride)], _upcast(input).dtype
    let spread = fn(taps) => _spread_inputs(_upcast(batched), _upcast(taps), groups)
    # Each input is added to the outputs that it reaches, and is never multiplied by padding: infinity times zero is
    # NaN. The outputs are kept apart by their phase within a stride, so that each tap adds to contiguous ones.
    # Neighbouring taps of different phases are added in one update.
    let phases = _fill(images + stride + counts, 0, dtype)
    let block = [1 + (step - 1) * int(gap == 1) for step, gap in zip(stride, dilation)]
    for row in range(0, weight.shape[2], block[0]) {
        for column in range(0, weight.shape[3], block[1]) {
            let terms = spread(_taps(_taps(weight, 2, row, block[0]), 3, column, block[1]))
            let first = [row * dilation[0], column * dilation[1]]
            let targets = [[0, [3, 1]], [0, [0, 1]]] +
                [[first[axis] % stride[axis], [1 + axis, 1]] for axis in [0, 1]] +
                [[first[axis] // stride[axis], [4 + axis, 1]] for axis in [0, 1]]
            phases = _update(phases, targets, _window(phases, terms.shape, targets) + terms)
        }
    }
    let frame = _fill(images + [count * step for count, step in zip(counts, stride)], 0, dtype)
    let places = fn(gaps) => [[0, [1 + axis, gaps[axis]], [4 + axis, stride[axis]]] for axis in [0, 1]]
    let interleaved = fn(terms, gaps) => _update(frame, [[0, [3, 1]], [0, [0, 1]]] + places(gaps), terms)
    let sums = interleaved(_permute(phases, [1, 2, 3, 0, 4, 5]), [1, 1])
    # This update overlaps, so it could not run. Its derivative is an ordinary convolution.
    let sums = _differentiate_as(sums, fn() => interleaved(spread(weight), dilation))
    let inside = narrow(narrow(sums, -2, padding[0], height), -1, padding[1], width)
    _biased(if input.ndim == 4 { inside } else { inside[0] }, bias, 2, input.dtype)
}

# Up to `count` of a weight's taps along one axis.
fn _taps(weight, axis, first, count) {
    let size = weight.shape[axis]
    if _is(size <= count, true) { return weight }
    _along(weight, axis, if _is(size % count, 0) { count } else { minimum(count, size - first) }, [first, [axis, 1]])
}

# What each input adds through each tap, as `[outputs, taps..., batch, sizes...]`.
fn _spread_inputs(input: tensor[images, channels, height, width], weight, groups) {
    let columns = _reshape(transpose(input, 0, 1), [groups, channels // groups, images * height * width])
    let rows = _reshape(weight, [groups, channels // groups, _product(weight.shape[1:])]).mT
    _reshape(rows @ columns, [weight.shape[1] * groups] + weight.shape[2:] + [images, height, width])
}

fn _check_filters(input, weight, groups, channels) {
    let rank, shape = weight.ndim - 2, weight.shape
    _check_images(input, rank)
    _check_one_dtype(input, weight)
    _require(groups > 0, "needs at least one group, but got {}", [groups])
    _require(shape[0] % groups == 0, "cannot split a weight of shape {} into {} groups", [shape, groups])
    _require(_product(shape[2:]) > 0, "needs a kernel that is not empty, but got a weight of shape {}", [shape])
    let complaint = "needs {} input channels for a weight of shape {}, but got an input of shape {}"
    _require(input.shape[-rank - 1] == channels, complaint, [channels, shape, input.shape])
}

# `[batch?, channels, counts..., kernel...]` times `[outputs, channels / groups, kernel...]`. The whole batch goes into
# the columns of one product for each group, so that small images share a pass over the weights.
fn _im2col_matmul(windows, weight, groups) {
    let rank = weight.ndim - 2
    let is_batched = windows.ndim == 2 * rank + 2
    let batched = if is_batched { windows } else { windows[none] }
    let points, depth = [batched.shape[0]] + batched.shape[2:2 + rank], _product(weight.shape[1:])
    let order = [1] + list(range(2 + rank, 2 + 2 * rank)) + [0] + list(range(2, 2 + rank))
    let columns = _reshape(_permute(batched, order), [groups, depth, _product(points)])
    let product = _reshape(weight, [groups, weight.shape[0] // groups, depth]) @ columns
    let images = _reshape(product, [weight.shape[0]] + points)
    if is_batched { transpose(images, 0, 1) } else { images[:, 0] }
}

fn _biased(images, bias, rank, dtype) {
    if bias == none { return _cast(images, dtype) }
    if bias.dtype != dtype { _needs(f"a bias of dtype {dtype}", bias) }
    let shape = [images.shape[-rank - 1]]
    _check_shape(bias, "bias", shape)
    _cast(images + _reshape(_upcast(bias), shape + [1] * rank), dtype)
}

# What follows is shared with pooling.

fn _check_images(input, rank) {
    _check_float(input)
    if input.ndim not in [rank + 1, rank + 2] {
        let sizes = ["length", "height, width", "depth, height, width"][rank - 1]
        _needs(f"an input of shape [batch, channels, {sizes}] or [channels, {sizes}]", input)
    }
}

# A function of one axis is that of two, on an image of one row. `least` is also the option that does nothing.
fn _in_one_row(option, name, least) => [least] + _per_axis(option, 1, name, least)

fn _as_one_row(input) {
    _check_images(input, 1)
    input[..., none, :]
}

# Expands an option, which is one int or a list of ints, to an int for each of `rank` axes.
fn _per_axis(option, rank, name, lower_bound) {
    let numbers = [if _is_tensor(item) { _number(item) } else { item } for item in _listed(option)]
    if len(numbers) not in [1, rank] { _needs(f"an int or a list of {rank} for `{name}`", option) }
    for number in numbers {
        if _kind(number) != "int" { _needs(f"ints for `{name}`", number) }
        _require(number >= lower_bound, "needs `{}` to be at least {}, but got {}", [name, lower_bound, option])
    }
    numbers * (rank // len(numbers))
}

fn _dilated_size(kernel, dilation) => [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation)]

# `margins` has the amounts before and after each of the last axes.
fn _padded(input, margins, value) {
    if _is(margins == [[0, 0]] * len(margins), true) { return input }
    pad(input, _chain(margins[::-1]), value=value)
}

# Views `[..., sizes...]` as sliding windows of shape `[..., counts..., kernel...]`.
fn _windows(input, counts, kernel, stride, dilation) {
    let rank, first = len(kernel), input.ndim - len(kernel)
    let sliding = [[0, [first + axis, stride[axis]], [first + rank + axis, dilation[axis]]] for axis in range(rank)]
    _window(input, input.shape[:first] + counts + kernel, [[0, [axis, 1]] for axis in range(first)] + sliding)
}
