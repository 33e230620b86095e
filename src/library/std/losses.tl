# Losses. `size_average` and `reduce` are PyTorch's older way to give `reduction`.

fn _reduction(reduction, size_average, reduce) {
    if size_average == none and reduce == none { return _choice(reduction, "reduction", ["mean", "sum", "none"]) }
    if not _constant(_or(reduce, true), "`reduce`") { return "none" }
    if _constant(_or(size_average, true), "`size_average`") { "mean" } else { "sum" }
}

# The mean divides by the sum of `weights`, if there are any.
fn _reduced_losses(losses, reduction, dtype, weights=none) {
    if reduction == "none" { return _cast(losses, dtype) }
    let count = if reduction == "sum" { 1 } else if weights == none { numel(losses) } else { sum(weights) }
    _cast(sum(losses) / count, dtype)
}

fn mse_loss(
    input: tensor,
    target: tensor,
    size_average: bool = none,
    reduce: bool = none,
    reduction: str = "mean",
    weight: tensor = none,
) {
    _distance_loss(square, input, target, weight, _reduction(reduction, size_average, reduce))
}

fn l1_loss(
    input: tensor,
    target: tensor,
    size_average: bool = none,
    reduce: bool = none,
    reduction: str = "mean",
    weight: tensor = none,
) {
    _distance_loss(abs, input, target, weight, _reduction(reduction, size_average, reduce))
}

fn smooth_l1_loss(
    input: tensor,
    target: tensor,
    size_average: bool = none,
    reduce: bool = none,
    reduction: str = "mean",
    beta: float = 1.0,
) {
    _require(beta >= 0, "needs a `beta` that is not negative, but got {}", [beta])
    let distance =
        fn(gap) => where(abs(gap) < beta, 0.5 * gap * gap / where(beta > 0, beta, 1.0), abs(gap) - 0.5 * beta)
    _distance_loss(distance, input, target, none, _reduction(reduction, size_average, reduce))
}

fn huber_loss(input: tensor, target: tensor, reduction: str = "mean", delta: float = 1.0, weight: tensor = none) {
    _require(delta > 0, "needs a positive `delta`, but got {}", [delta])
    if weight != none { _check_shape(weight, "weight", input.shape) }
    let distance =
        fn(gap) => where(abs(gap) < delta, 0.5 * gap * gap, delta * (abs(gap) - 0.5 * delta)) * _or(weight, 1)
    _distance_loss(distance, input, target, none, _reduction(reduction, none, none))
}

fn _distance_loss(distance, input, target, weight, reduction) => @on([input, target, weight]) {
    let dtype = _common_dtype([input[none], target[none]])
    if not _is_float(dtype) { _check_float(input) }
    let losses = distance(_upcast(_cast(input, dtype)) - _upcast(_cast(target, dtype)))
    if weight == none { return _reduced_losses(losses, reduction, dtype) }
    _check_shape(weight, "weight", input.shape)
    let weighted_dtype = _common_dtype([input[none], target[none], weight[none]])
    _reduced_losses(losses * weight, reduction, weighted_dtype, _upcast(weight))
}

fn kl_div(
    input: tensor,
    target: tensor,
    size_average: bool = none,
    reduce: bool = none,
    reduction: str = "mean",
    log_target: bool = false,
) => @on([input, target]) {
    for part in [input, target] {
        _check_float(part)
    }
    let x, y = _upcast(input), _upcast(target)
    let losses, dtype = if log_target { exp(y) * (y - x) } else { xlogy(y, y) - y * x }, _common_dtype([input, target])
    if _constant(reduction, "`reduction`") == "batchmean" and size_average == none and reduce == none {
        return _cast(sum(losses) / len(_at_least_1d(input)), dtype)
    }
    _reduced_losses(losses, _reduction(reduction, size_average, reduce), dtype)
}

fn binary_cross_entropy(
    input: tensor,
    target: tensor,
    weight: tensor = none,
    size_average: bool = none,
    reduce: bool = none,
    reduction: str = "mean",
) => @on([input, target, weight]) {
    _check_float(input)
    _check_one_dtype(input, target)
    _check_shape(target, "target", input.shape)
    let f = fn(p, y) => (y - 1) * maximum(log1p(-p), -100) - y * maximum(log(p), -100)
    let backward =
        fn(args, _, g) => [g * (args[0] - args[1]) / maximum((1 - args[0]) * args[0], 1e-12), -g * logit(args[0])]
    let losses = _with_backward(
        f, backward, [_checked("unit interval", (p >= 0) & (p <= 1), _upcast(p)) for p in [input, target]]
    )
    let weighted = if weight == none { losses } else { losses * _upcast(_expand(weight, input.shape)) }
    _reduced_losses(weighted, _reduction(reduction, size_average, reduce), input.dtype)
}

fn binary_cross_entropy_with_logits(
    input: tensor,
    target: tensor,
    weight: tensor = none,
    size_average: bool = none,
    reduce: bool = none,
    reduction: str = "mean",
    pos_weight: tensor = none,
) => @on([input, target, weight, pos_weight]) {
    _check_float(input)
    _check_float(target)
    _check_shape(target, "target", input.shape)
    let x, y = _upcast(input), _upcast(target)
    let spread = fn(factors) => _upcast(_expand(factors, x.shape))
    let emphasis = if pos_weight == none { 1 } else { (spread(pos_weight) - 1) * y + 1 }
    let losses = (1 - y) * x - emphasis * logsigmoid(x)
    let weighted = if weight == none { losses } else { losses * spread(weight) }
    _reduced_losses(weighted, _reduction(reduction, size_average, reduce), target.dtype)
}

fn nll_loss(
    input: tensor,
    target: tensor,
    weight: tensor = none,
    size_average: bool = none,
    ignore_index: int = -100,
    reduce: bool = none,
    reduction: str = "mean",
) => @on([input, target, weight]) {
    _check_classes(input, weight)
    let losses, weights = _label_losses(_upcast(input), target, weight, ignore_index, 0)
    _reduced_losses(losses, _reduction(reduction, size_average, reduce), input.dtype, weights)
}

fn cross_entropy(
    input: tensor,
    target: tensor,
    weight: tensor = none,
    size_average: bool = none,
    ignore_index: int = -100,
    reduce: bool = none,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) => @on([input, target, weight]) {
    _check_classes(input, weight)
    let is_share = (label_smoothing >= 0) & (label_smoothing <= 1)
    _require(is_share, "needs a `label_smoothing` from 0 to 1, but got {}", [label_smoothing])
    let axis, reduction = _class_axis(input), _reduction(reduction, size_average, reduce)
    let logs = log_softmax(_upcast(input), axis)
    if target.ndim != input.ndim or not _is_float(target.dtype) {
        let losses, weights = _label_losses(logs, target, weight, ignore_index, label_smoothing)
        return _reduced_losses(losses, reduction, input.dtype, weights)
    }
    _check_shape(target, "target", input.shape)
    _require(ignore_index < 0, "takes `ignore_index` only with labels as its target, not with probabilities", [])
    let smoothed = _upcast(target) * (1 - label_smoothing) + label_smoothing / maximum(input.shape[axis], 1)
    _reduced_losses(-_class_sum(logs * smoothed, weight), reduction, _common_dtype([input, target]))
}

fn _class_axis(input) => minimum(input.ndim - 1, 1)

fn _check_classes(input, weight) {
    _check_float(input)
    if input.ndim == 0 { _needs("an input of shape [classes] or [batch, classes, ...]", input) }
    _check_parameter(weight, "weight", [input.shape[_class_axis(input)]], input)
}

fn _class_sum(x, weight) => sum(if weight == none { x } else { x * _per_channel(weight, x) }, _class_axis(x))

# Returns the loss for each label, and each label's weight in a mean.
fn _label_losses(logs, target, weight, ignore_index, smoothing) {
    if target.dtype not in [i64, u8] { _needs("i64 labels as its target", target, "convert them with `.long()`") }
    let axis = _class_axis(logs)
    let shape = logs.shape[:axis] + logs.shape[axis + 1:]
    let given = _cast(if logs.ndim == 1 and _is(target.shape == [1], true) { target[0] } else { target }, i64)
    let complaint = "needs labels of shape {} for an input of shape {}, but got {}"
    _require(given.shape == shape, complaint, [shape, logs.shape, target.shape])
    let counts = given != ignore_index
    let labels, picks = where(counts, given, 0), _axes(given)
    let gathered = _gather(logs, picks[:axis] + [labels] + picks[axis:], shape)
    let chosen = _differentiate_as(gathered, fn() => _at_positions(logs, axis, unsqueeze(labels, axis), false))
    let factors = if weight == none { 1 } else { _gather(weight, [labels], shape) }
    let weights = _cast(where(counts, factors, 0), logs.dtype)
    let losses = -chosen * weights
    if smoothing > 0 { losses = (1 - smoothing) * losses - _class_sum(logs, weight) * smoothing / logs.shape[axis] }
    where(counts, losses, 0), weights
}
