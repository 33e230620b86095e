let x = zeros(3, 4)
x[tensor([0, 1]), tensor([1, -5])] = 1   # fails: -5 4
print(x)
