# A value that the run does not use adds nothing to a gradient, even where its derivative is infinite.
fn guarded(x) {
    let length = sqrt((x * x).sum())
    if length > 0 { x = x / length }
    (x * tensor([1.0, 2.0])).sum()
}
print(grad(guarded)(zeros(2)), grad(guarded)(tensor([3.0, 4.0])))

fn left_early(x, limit) {
    let roots = sqrt(x)
    if x.sum() < limit { return x.sum() }
    roots.sum()
}
print(grad(left_early)(tensor([0.0, 4.0]), 9), grad(left_early)(tensor([0.0, 4.0]), 1))

fn one_of_two_results(x) {
    let a, b = x, x
    if x.sum() > 0 { a, b = x * 2, sqrt(x) }
    a.sum() + (if x.sum() > 100 { b.sum() } else { x.sum() })
}
print(grad(one_of_two_results)(tensor([0.0, 5.0])))

fn last_iteration(x) {
    let total, step = x, x
    for _ in range(2) {
        total += step
        step = sqrt(step - 1)
    }
    total.sum()
}
print(grad(last_iteration)(tensor([2.0, 5.0])))

fn some_iterations(x, iterations) {
    let total, inverse = x.sum(), 1 / x
    for i in range(int(iterations)) {
        let logs = log(x + 1 - i)
        if i == 0 { total += logs.sum() }
        if i == 2 { total += inverse.sum() }
    }
    total
}
print([grad(some_iterations)(tensor([0.0, 1.0]), tensor(iterations)) for iterations in [0, 2]])

fn through_a_product(w, x) {
    let y = x @ w
    if isfinite(y).all() { y.sum() } else { w.sum() }
}
print(grad(through_a_product)(ones(2), tensor([[inf, 2.0]])), grad(through_a_product)(ones(2), tensor([[3.0, 2.0]])))
