# `break`, `continue` and `return`, in nested loops and with numbers that the loop carries.
fn settle(w, limit) {
    let x, rate = ones(3), 1.0
    for i in range(1_000_000_000_000) {
        rate *= 0.9
        if i % 3 == 1 { continue }
        for j in range(i + 1) {
            x = sin(x * w) * rate + w[j % 3]
            if x.sum() > limit { return x.prod() }
        }
        if i == 5 { break }
    }
    (x * x).sum()
}
let w = tensor([0.3, -0.7, 0.9])
print(value_and_grad(settle)(w, 100), value_and_grad(settle)(w, 1.2))
print(grad(fn(w) => grad(settle)(w, 100).square().sum())(w))

# A value that the result does not depend on passes no gradient, not even zero times infinity.
fn watched(x) {
    let total, watch = x * 0, x * 0
    for _ in range(2) { total, watch = total + x * x, watch + sqrt(x) }
    total.sum(), watch
}
print(grad(watched, has_aux=true)(tensor([0.0, 4.0])))

# A branch whose result has a size of its own.
fn some(x) => (if x[0] > 0 { x[x > 1] } else { x[:1] }).square().sum()
print(grad(some)(tensor([1.0, 2.0, 3.0])), grad(some)(tensor([-1.0, 2.0, 3.0])))
