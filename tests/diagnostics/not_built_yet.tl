print(grad(fn(x) => x * x)(2.0))
