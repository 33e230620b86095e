# Ties, NaN, and blocks of nothing but NaN must fall as they do in a stable sort.
let x = (arange(1002.0) * 7 % 31).reshape(2, 501)
x[0, 499] = nan
x[1, :490] = nan
x[1, 492:] = inf
print(x.topk(4).indices, x.topk(4, largest=false).indices)
