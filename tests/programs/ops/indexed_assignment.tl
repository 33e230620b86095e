let x, zero = arange(24).reshape(2, 3, 4), tensor(0).item()
let rows = tensor([true, false, true])
print(x[:, rows, 1], x[x[..., 0] > 8], x[tensor([1, 0]), rows], x[0, 0][tensor(true)], x[0][range(zero + 3), [3, 0, 1]])
print(x[0, 0, ::zero + 3], x[0, 0, 2::zero - 1])

# Index tensors with a slice between them put their shape first.
let y = x
y[[1, 0], 1:, tensor([[0], [-1]])] = -arange(2)
y[0, rows] *= 2
print(y)

# One value for all of a mask's places, and one for each.
y[x[..., 0] > 8] = tensor([7, 8, 9, 10])
y[0][x[0] % 5 == 0] = tensor([-1, -2, -3])
y[x > 100] = tensor([], dtype=i64)
y[1, y[0, 0].argmin()] = 0
print(y)

# The last write wins, and `+=` reads before it writes.
let seen = zeros(3)
seen[[1, 1, 2]] = tensor([4.0, 5.0, 6.0])
seen[[2, 2]] += 1
print(seen)
