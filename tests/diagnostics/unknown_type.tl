fn f(x: Tensor) => x
print(f(ones(1)))
