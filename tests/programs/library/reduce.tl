let x = sin(arange(24.0)).reshape(2, 3, 4)
print(x.sum(), x.sum(1), x.mean(dim=[0, 2], keepdim=true), x.prod(-1), x.amax([0, 1]), x.amin(0), x.sum([]))
print(x.var(2), x.var(dim=0, correction=0), x.std(), x.var(false), x.std(1, false, true), ones(1).var())
print(x.argmax(), x.argmin(1), x.argmax(keepdim=true), x.max(), x.max(2),
      min(x, dim=0, keepdim=true).indices, max(x[0], x[1]))
print((x > 0.9).any(2), (x > -1).all(), x.any([0, 1]), (x > 0).to(u8).all(0), (x > 0).sum(),
      (x > 0).amax(0), (x > 0).max(2))
let holes, one = tensor([2.0, 9.0, nan, -4.0, nan]), tensor(3.0)
print(holes.max(), holes.argmax(), holes.argmin(), tensor([3, 7, 7]).argmax(), max(one, 5),
      min([one, one - 1]), sum([one, one]))
print(one.sum(0), one.mean(-1, keepdim=true), one.argmax(0), one.max(0), one.softmax(0))
print(zeros(0, 3).sum(0), zeros(0).mean(), zeros(0).prod(), zeros(0).any(), zeros(0).all(), zeros(0, 3).amax(1))
print(tensor([250, 10], dtype=u8).sum(), arange(3).mean(dtype=f64), x.half().sum().dtype,
      full([5000], 100.0).half().mean())
