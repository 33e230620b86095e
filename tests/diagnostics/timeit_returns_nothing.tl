let a = randn(64, 64)
print(timeit(fn() { let product = a @ a }))
