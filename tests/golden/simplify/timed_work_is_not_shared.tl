let x = arange(6.0)
let y = exp(x)
print(y, timeit(fn() => exp(x)) >= 0)
