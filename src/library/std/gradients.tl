# Gradients.

# A function that gives `f`'s value and its gradient for its first argument. With `has_aux`, `f` returns `value, aux`.
fn value_and_grad(f, has_aux: bool = false) {
    let has_aux = _constant(has_aux, "`has_aux`")
    fn(first, others: rest) => _differentiate(fn(tracked) => _call(f, [tracked] + others), first, has_aux)
}

# A function that gives the gradient of the scalar `f` for its first argument; with `has_aux`, `gradient, aux`.
fn grad(f, has_aux: bool = false) {
    let both = value_and_grad(f, has_aux)
    fn(arguments: rest) {
        let result, gradient = _call(both, arguments)
        if has_aux { [gradient, result[1]] } else { gradient }
    }
}

fn detach(input: tensor) => _differentiate_as(clone(input), fn() => none)
