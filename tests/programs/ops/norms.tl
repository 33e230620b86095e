fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let x = wave([2, 4, 3])
print([x.norm(p, [0, 2]) for p in [0, -1, 3, inf, -inf]], x.norm(dim=-1, keepdim=true, dtype=f64).shape, tensor(-2.0).norm(dim=0))
print(logsumexp(tensor([[inf, 1.0], [-inf, 1e4]]), 1), logsumexp(zeros(2, 0), 1, keepdim=true), logsumexp(arange(3), [0]))
print(x.sum([]), x.var([], correction=2), x[0, :1].std(0), x.amax(dim=[]), tensor(3.0).argmax(-1), x.any([]).shape)
print(equal(x, x[0]), equal(x[:0], x[:0]), equal(tensor(nan), tensor(nan)), allclose(tensor(nan), tensor(nan), equal_nan=true))
print(rms_norm(full([2], 300.0, dtype=f16), [2]), rms_norm(x * 1e-4, [4, 3])[0, 0], group_norm(x[..., 0], 2))
print(cdist(x, x[0, :2], p=1)[1], cdist(wave([26, 3]), x[1] + 1)[-1], cdist(zeros(1, 0), zeros(2, 0), inf))
for n in range(1, 3) { print(equal(x[:n], x[:1]), group_norm(x[:n, :, n:], 2)[-1, 0], batch_norm(x[:n], none, none, training=true)[0, 0]) }
