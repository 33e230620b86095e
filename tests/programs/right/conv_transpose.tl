# One infinity reaches the 9 outputs that it is multiplied into, and no others.
let x = ones(1, 1, 3, 3)
x[0, 0, 1, 1] = inf
let y = conv_transpose2d(x, ones(1, 1, 3, 3), stride=2)
print(isnan(y).sum(), isinf(y).sum())
