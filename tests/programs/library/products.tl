fn wave(shape) => sin(arange(numel(zeros(shape))) * 0.7).reshape(shape)
let a, b, v = wave([2, 1, 3, 5]), wave([4, 5, 2]), wave([5])
print((a @ b).sum([0, 1]), a @ v, v @ b, v @ b[0], v @ v, dot(v, v), mm(a[0, 0], b[0]),
      bmm(b.mT, b)[1], matmul(a, b[0]))
print(linear(a, b[0].T, v[:2]), linear(v, v), arange(6).reshape(2, 3) @ arange(6).reshape(3, 2),
      ones(2, 1, 0) @ ones(2, 0, 2))

let q, k, values = wave([1, 4, 2, 3]), wave([1, 2, 5, 3]) * 2, wave([1, 2, 5, 2])
print(attention(q, k, values), attention(q, k, values, causal=true, scale=1))
print(attention(q, k, values, mask=wave([4, 2, 5]) > -0.5), attention(q[0, 0], k[0, 0], values[0, 0], mask=v))
print(attention(q, k[:, :1], values[:, :1]).sum(-1))

let x = wave([2, 3, 4])
print(softmax(x, 1)[0], log_softmax(x, -1)[1], x.half().softmax(0, dtype=f32)[0, 0])
print(layer_norm(x, [4], v[:4], v[1:])[0], layer_norm(x, [3, 4], eps=0.1)[1])
print([normalize(x[0], p=p)[0] for p in [2, 1, 0, 3, inf, -inf]], normalize(zeros(2), dim=0))
