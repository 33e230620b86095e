# `timeit` takes a function that returns its work, in any form, or that has an effect.
let a, n = randn(8, 8), int(rand(1))
let functions = [
    fn() => {product: a @ a, size: 8},
    fn() => (a @ a).sum().item(),
    fn() => len(a[a > 0]),
    fn() => a.T,
    fn() => n * n + 1,
    fn() => max(a, 0).values,
    fn() { assert((a @ a).isfinite().all()) },
    fn() {
        let x = a
        for _ in range(3) { x = x @ a }
        x
    },
]
print([timeit(f, repeat=1) >= 0 for f in functions])
