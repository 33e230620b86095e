let x = arange(6.0)
let unused = sin(x)
print(exp(x.reshape(2, 3).reshape(6)) + exp(x))
