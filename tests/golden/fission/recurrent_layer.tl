# The inputs' products come before the loop, and the weight's gradient after the backward loop.
let xs, u = ones(10, 2, 3), ones(3, 4)
fn loss(w) {
    let h = zeros(2, 4)
    for x in xs { h = relu(x @ u + h @ w) }
    h.sum()
}
print(grad(loss)(ones(4, 4)))
