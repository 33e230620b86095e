# The module `optim`. Each optimizer has PyTorch's update rule, as a function from old values to new ones.

# Gives `{init(params), step(params, grads, state, lr=none)}`, as `adam` and `adamw` do. `init` gives the first state,
# and `step` the next `params, state`. `lr` and `weight_decay` may be trees like `params`. See [Training](training.md).
fn sgd(lr=1e-3, momentum: float = 0.0, *, weight_decay=0.0) {
    _check_not_negative({momentum})
    if _is(momentum, 0) {
        return _optimizer(lr, weight_decay, [], fn(lr, decay, _step, p, g) => [p - lr * _decayed(g, p, decay)])
    }
    _optimizer(lr, weight_decay, ["velocity"], fn(lr, decay, _step, p, g, velocity) {
        velocity = momentum * velocity + _decayed(g, p, decay)
        p - lr * velocity, velocity
    })
}

fn adam(lr=1e-3, betas: list = (0.9, 0.999), eps: float = 1e-8, weight_decay=0.0) {
    let update = _adam_update(betas, eps)
    _optimizer(
        lr,
        weight_decay,
        ["m", "v"],
        fn(lr, decay, step, p, g, m, v) => update(lr, step, p, _decayed(g, p, decay), m, v),
    )
}

fn adamw(lr=1e-3, betas: list = (0.9, 0.999), eps: float = 1e-8, weight_decay=0.01) {
    let update = _adam_update(betas, eps)
    _optimizer(
        lr, weight_decay, ["m", "v"], fn(lr, decay, step, p, g, m, v) => update(lr, step, p * (1 - lr * decay), g, m, v)
    )
}

# Gives the gradients, scaled so that their joint 2-norm is at most `max_norm`. The host does not wait for the norm.
fn clip_grad_norm(grads, max_norm: float) {
    _check_not_negative({max_norm})
    let total = none
    for g in [g for g in leaves(grads) if _is_trained(g)] {
        let squares = sum(square(if _is_tensor(g) { _upcast(g) } else { tensor(g, dtype=f64) }))
        total = if total == none { squares } else { total + _colocated(squares, total) }
    }
    if total == none { return grads }
    let scale = clamp(max_norm / (sqrt(total) + 1e-6), max=1.0)
    tree_map(fn(g) => if _is_trained(g) { _in_dtype_of(g, g * _colocated(scale, g)) } else { g }, grads)
}

fn _adam_update(betas, eps) {
    _check_not_negative({eps})
    if len(betas) != 2 { _needs("two `betas`", betas) }
    let beta1, beta2 = [float(beta) for beta in betas]
    for beta in [beta1, beta2] {
        _require((beta >= 0) & (beta < 1), "needs `betas` of at least 0 and below 1, but got {}", [beta])
    }
    fn(lr, step, p, g, m, v) {
        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g * g
        p - lr / (1 - beta1 ** step) * m / (sqrt(v) * (1 - beta2 ** step) ** -0.5 + eps), m, v
    }
}

fn _decayed(g, p, weight_decay) => if _is(weight_decay, 0) { g } else { g + weight_decay * p }

# The state has the count of steps, and a tree like the parameters for each name in `slots`.
# `update(lr, decay, step, parameter, gradient, slot...)` gives the new parameter and then its new slots.
fn _optimizer(default_lr, weight_decay, slots, update) {
    _check_rates(default_lr)
    let decays = tree_map(_checked_decay, weight_decay)
    fn init(params) {
        let state = {step: 0}
        # Halves are too narrow for the squares of gradients and for `eps`, so their state and their step are in f32.
        let zero = fn(p) => if _is_trained(p) and _is_tensor(p) { zeros_like(_upcast(p)) } else { 0.0 }
        let zeros = tree_map(zero, params)
        for slot in slots {
            state[slot] = zeros
        }
        state
    }
    fn step(params, grads, state, lr=none) {
        lr = _or(lr, default_lr)
        _check_rates(lr)
        _check_step(params, grads, state, slots)
        let next = {step: state.step + 1}
        let count = if _is_tensor(next.step) { _cast(next.step, f64) } else { next.step }
        # Each leaf's results are wrapped in a closure, so that `tree_map` treats them as one leaf.
        fn advance(p, lr, decay, g, old: rest) {
            let results = [p] + old
            if _is_trained(p) {
                let operands = _upcast_leaves([_colocated(lr, g), decay, _colocated(count, g), p, g] + old)
                let new = _call(update, operands, {})
                results = [_in_dtype_of(p, new[0])] + [_in_dtype_of(operands[3], slot) for slot in new[1:]]
            }
            fn(place) => results[place]
        }
        let advanced = _tree_map(
            advance,
            params,
            [_spread_over(lr, params), _spread_over(decays, params), grads] + [state[slot] for slot in slots],
        )
        for place, slot in enumerate(slots, 1) {
            next[slot] = tree_map(fn(result) => result(place), advanced)
        }
        tree_map(fn(result) => result(0), advanced), next
    }
    {init, step}
}

# Moves a 0-d tensor to the device of `leaf`. A number is returned unchanged.
fn _colocated(scalar, leaf) {
    if _is_tensor(scalar) and _is_tensor(leaf) and scalar.device != leaf.device {
        scalar.to(leaf.device)
    } else {
        scalar
    }
}

fn _check_not_negative(settings) {
    for name in keys(settings) {
        _require(settings[name] >= 0, "needs `{}` to be at least 0, but got {}", [name, settings[name]])
    }
}

# Only a constant rate's sign is checked, since a schedule may round to just below 0. A tensor rate is not converted to
# a number, so that the host does not wait for it and a gradient can reach it.
fn _check_rates(rates) {
    for lr in leaves(rates) {
        if _kind(lr) not in ["int", "float"] and not (_is_tensor(lr) and lr.ndim == 0) {
            _needs("a number for `lr`", lr, "an optimizer holds no parameters: they go to its `init` and `step`")
        }
        if _is_constant(lr) { _check_not_negative({lr}) }
    }
}

fn _checked_decay(weight_decay: float) {
    _check_not_negative({weight_decay})
    weight_decay
}

fn _check_step(params, grads, state, slots) {
    if _kind(state) != "record" or not _every([name in state for name in ["step"] + slots]) {
        let help = "write `params, state = opt.step(params, grads, state)`"
        _needs("the state that its `init` or `step` gave", state, help)
    }
    _check_counterpart(params, grads, "grads")
    for slot in slots {
        _check_counterpart(params, state[slot], f"state.{slot}")
    }
}
