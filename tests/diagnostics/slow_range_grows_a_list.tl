let w, losses = ones(4), []
for step in range(1000) {
    let loss, gradient = value_and_grad(fn(w) => tanh(gelu(silu(w * w) * w)).var())(w)
    w -= 0.1 * gradient
    losses += [loss]
}
# The test expects a failure, so that it can compare what comes before it.
assert(false)
