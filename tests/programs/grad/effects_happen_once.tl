# The backward pass of a loop or a branch prints nothing, sees the same random numbers, and restores the RNG state.
fn thinned(x, stop) {
    for i in range(4) {
        print(i, end=" ")
        if i == stop { break }
        x = dropout(x, 0.25)
        if x.sum() > 0 { x = x * rand(64) }
    }
    for _ in range(2) { x = dropout(x, 0.25) }
    x.sum(), x
}
for stop in range(2, 5, 2) {
    seed(3)
    let _, plain = thinned(ones(64), stop)
    let next = rand(4)
    seed(3)
    let g, y = grad(thinned, has_aux=true)(ones(64), stop)
    print(equal(y, plain), allclose(g, y), equal(rand(4), next), (y == 0).any() and (y > 0).any())
}
