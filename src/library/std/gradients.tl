# Gradients. See [Training](training.md).

# A function that gives `f`'s value, and its gradient for the argument at `argnums`, or a list for a list of those.
# With `has_aux`, `f` returns `value, aux`.
fn value_and_grad(f, has_aux: bool = false, argnums=0) {
    _check_function(f)
    let has_aux, positions = _constant(has_aux, "`has_aux`"), _listed(argnums)
    fn(arguments: rest, named: keywords) {
        let places = _places(arguments, positions)
        fn of_chosen(chosen) {
            let given = arguments
            for place, argument in zip(places, chosen) {
                given[place] = argument
            }
            _call(f, given, named)
        }
        let result, gradients = _differentiate(of_chosen, [arguments[place] for place in places], has_aux)
        result, if _kind(argnums) == "list" { gradients } else { gradients[0] }
    }
}

# A function that gives the gradient of the scalar `f`, as `value_and_grad` does; with `has_aux`, `gradient, aux`.
fn grad(f, has_aux: bool = false, argnums=0) {
    let both = value_and_grad(f, has_aux, argnums)
    fn(arguments: rest, named: keywords) {
        let result, gradient = _call(both, arguments, named)
        if has_aux { [gradient, result[1]] } else { gradient }
    }
}

fn _check_function(f) {
    if _kind(f) != "function" { _needs("a function", f, "pass it without calling it, as in `grad(loss)(params, x)`") }
}

# The positions among the arguments, counted from the start.
fn _places(arguments, positions) {
    let places = []
    for position in positions {
        if _kind(_constant(position, "`argnums`")) != "int" { _needs("ints for `argnums`", position) }
        if position >= len(arguments) or position < -len(arguments) {
            let which = if position == 0 { "a first argument" } else { f"an argument at {position}" }
            _fail(f"needs {which} to take the gradient for", "pass it by position, as in `grad(loss)(params)`")
        }
        if position % len(arguments) in places { _fail(f"got the argument {position} twice in `argnums`", none) }
        places += [position % len(arguments)]
    }
    places
}

# Gives `f(x)`, and a function from a slope like that to the gradient of `x`, which may be called several times.
fn vjp(f, x) {
    _check_function(f)
    let value, trace = _record(f, x, 1)
    value, fn(slope) => _pull_back(trace, slope, "a slope")
}

# Gives `f(x)`, and its slope along `tangent`.
fn jvp(f, x, tangent) {
    let value, pullback = vjp(f, x)
    # A pullback is linear, so its own is its transpose, wherever that is taken.
    let anywhere = tree_map(fn(y) => if _is_tensor(y) or _is_complex(y) { zeros_like(y) } else { y }, value)
    value, _pull_back(_record(pullback, anywhere, 0)[1], tangent, "a tangent")
}

# A function that gives the derivatives of `f` for its first argument. A result's dimensions come before the argument's.
fn jacobian(f) {
    _check_function(f)
    fn(arguments: rest, named: keywords) {
        _ = _places(arguments, [0])
        let value, trace = _record(fn(x) => _call(f, [x] + arguments[1:], named), arguments[0], 0)
        let results = leaves(value)
        fn rows_of(place, y) {
            if not _is_tensor(y) { _needs("a function that returns real tensors", y) }
            let alone = fn(slope) => _with_leaves(value, [none] * place + [slope] + [none] * (len(results) - place - 1))
            let basis = _reshape(eye(numel(y), numel(y), y.dtype), [numel(y)] + y.shape)
            let rows = _map_rows(fn(slope) => _pull_back(trace, alone(slope), "a slope"), basis)
            tree_map(fn(row) => reshape(row, y.shape + row.shape[1:]), rows)
        }
        _with_leaves(value, [rows_of(place, y) for place, y in enumerate(results)])
    }
}

fn hessian(f) => jacobian(jacobian(f))

# `f`, whose gradients are `backward(args, result, slope)`: a list with an item, or `none`, for each argument.
fn custom_grad(f, backward) {
    for function in [f, backward] {
        _check_function(function)
    }
    fn(arguments: rest) => _with_backward(f, backward, arguments)
}

fn _with_backward(f, backward, arguments) {
    if _grad_depth() == 0 { return _call(f, arguments, {}) }
    let detached =
        tree_map(fn(leaf) => if _is_tensor(leaf) or _is_complex(leaf) { _stopped(leaf) } else { leaf }, arguments)
    _attach_backward(_call(f, detached, {}), arguments, backward)
}

# Unlike `detach`, it moves nothing.
fn _stopped(x) => if _is_complex(x) {
    _pair(_stopped(x.real), _stopped(x.imag))
} else {
    _differentiate_as(x, fn() => none)
}

# `f`, whose inner values are computed again in the backward pass, with the same random draws.
fn checkpoint(f) {
    _check_function(f)
    fn(arguments: rest, named: keywords) => _checkpointed(fn() => _call(f, arguments, named))
}

fn detach(input: tensor) => _stopped(clone(input))
