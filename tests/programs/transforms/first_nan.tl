# flags: --check-nan
fn loss(x) {
    let size = x.abs()
    let root = sqrt(size)   # fails: nan backward
    (root * size).sum()
}
print(grad(loss)(tensor([4.0, 0.0])))
