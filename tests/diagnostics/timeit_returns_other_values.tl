let a = randn(64, 64)
fn work() {
    let product = a @ a
    a, product.shape
}
print(timeit(work))
