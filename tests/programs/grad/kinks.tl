# Where a function has no derivative, or a step of it overflows, its gradient is PyTorch's.
fn slope(f, x) => grad(fn(x) => f(x).sum())(x)

let wide = tensor([-200.0, 0.0, 1.0, 200.0])
print([slope(f, wide) for f in [relu, leaky_relu, elu, silu]])
print(slope(fn(x) => log(sigmoid(x)), tensor([-60.0, 0.0])), slope(fn(x) => slope(softplus, x), wide))
print(slope(nan_to_num, tensor([inf, nan, 1.0])))
print(slope(fn(x) => binary_cross_entropy_with_logits(x, full([4], 0.25), reduction="sum"), wide))

print(slope(fn(x) => clamp(x, 0, 1), tensor([0.0, 0.5, 1.0])), slope(fn(x) => clamp(x, max=1), wide))
let bounded = tensor([[0.0, 1, 0, 1, 2, 1], [0, 0, 1, 1, 1, 2], [1, 1, 1, 1, 1, 1]])
print(slope(fn(rows) => clamp(rows[0], rows[1], rows[2]), bounded))

let points = tensor([[0.0, 0], [0, 2], [2, 2]])
print([slope(fn(x) => norm(x, p, 1), points) for p in [2, 3, 0.5, -1, inf]])
print([slope(fn(x) => cdist(x, zeros(1, 2), p), points) for p in [2, inf]])
print(slope(fn(x) => cdist(x, zeros(1, 2), 2, "use_mm_for_euclid_dist"), points), slope(fn(x) => x.std(1), points))

print(slope(fn(x) => x.min(1).values, points), slope(fn(x) => x.amin(1), points))
print(slope(fn(x) => max_pool2d(x, 2, 1, 1), points[none]))

let hidden = tensor([[-inf, 1, 2], [0, -inf, 0]])
print(slope(fn(x) => logsumexp(x, 1) + softmax(x, 1)[:, 2], hidden))
print(slope(fn(x) => cross_entropy(x, tensor([2, 1]), ignore_index=1), hidden))
print(slope(fn(x) => embedding(tensor([1, 0, 1, 2]), x, padding_idx=0), points))
print(slope(fn(x) => attention(x, x, x, mask=tensor([[true], [false], [true]])), points))

# A 0-d tensor in a number's place gets its gradient.
print(slope(fn(t) => wide.masked_fill(wide > 0, t).sum() + max(t, t * 3), tensor(2.0)))
