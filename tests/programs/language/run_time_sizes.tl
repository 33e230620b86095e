let n = tensor(3).item()
fn heads(x: f32[rows, width]) -> f32[rows, 2, _] => x.reshape(rows, 2, -1)
let x = arange(n * 8.0).reshape(n, 8)
let split = heads(x)
# The last size is the constant 4, so it can count a comprehension.
print(split.shape, [i for i in range(split.shape[-1])], split.flatten(0, 1)[-1])

let v = arange(10.0)
print(v[:n] + v[-n:], v[n:n + 2], v[n::-2], v[n:1].shape, v[:n + 100].shape, v[n], v[-n])
print(v[1:][:n] * ones(n), cat([v[:n], v[n:]]).shape, stack([v[:n], v[1:n + 1]]), v.narrow(0, n, 2), v.unfold(0, n, 4))
print(v[:2 * n].reshape(-1, 2), v[:n].mean(), v[:n] @ x, eye(n)[1], linspace(0, 1, n), arange(1, n))
v[n:2 * n] = v[:n]
v[:n] += 0.5
print(v)

let a, b, c = v[:n]
print(a, b, c)
for row in x[:n - 1] { print(row.sum()) }
