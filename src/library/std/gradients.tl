# Gradients.

# A function that gives `f`'s value and its gradient for its first argument. With `has_aux`, `f` returns `value, aux`.
fn value_and_grad(f, has_aux: bool = false) {
    if _kind(f) != "function" { _needs("a function", f, "pass it without calling it, as in `grad(loss)(params, x)`") }
    let has_aux = _constant(has_aux, "`has_aux`")
    fn(arguments: rest, named: keywords) {
        if len(arguments) == 0 {
            _fail("needs a first argument to take the gradient for", "pass it by position, as in `grad(loss)(params)`")
        }
        _differentiate(fn(tracked) => _call(f, [tracked] + arguments[1:], named), arguments[0], has_aux)
    }
}

# A function that gives the gradient of the scalar `f` for its first argument; with `has_aux`, `gradient, aux`.
fn grad(f, has_aux: bool = false) {
    let both = value_and_grad(f, has_aux)
    fn(arguments: rest, named: keywords) {
        let result, gradient = _call(both, arguments, named)
        if has_aux { [gradient, result[1]] } else { gradient }
    }
}

fn detach(input: tensor) => _differentiate_as(clone(input), fn() => none)
