# A few of many are found one at a time, without a sort.
let x = full([3, 40], -inf)
x[0, 7], x[0, 30], x[0, 2] = 1, nan, inf
x[1, 39] = -5
x[2] = arange(40) * 7 % 40
let top = x.topk(3, 1)
print(top.values, top.indices[0], top.indices[2], len(unique(top.indices[1])))
print(x[2].topk(2, largest=false).indices, x[2].long().topk(2).values)
print(grad(fn(x) => (x.topk(2).values * tensor([1.0, 2.0])).sum())(x[2]).nonzero().flatten())
