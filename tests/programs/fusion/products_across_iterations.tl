fn wave(shape, phase) => sin(arange(numel(zeros(shape))) * 0.7 + phase).reshape(shape) * 0.5
let xs, u, v = wave([12, 3, 5], 0), wave([5, 4], 1), wave([4, 4], 2)

fn recurrent(p) {
    let h = zeros(3, 4)
    for x in p.xs { h = tanh(x @ p.u + h @ p.v.T) }
    square(h).sum()
}
let slopes = grad(recurrent)({xs: xs, u: u, v: v})
print(slopes.u, slopes.v, slopes.xs[-2:])

# A thin operand on the right, read backwards from the middle, and one vector.
let state, total = zeros(4, 3), zeros(4)
for t in range(5) {
    state = state * 0.5 + u.T @ xs[9 - 2 * t].T
    total = total * 0.5 + xs[t + 1, 2] @ u
}
print(state, total)

# Sums of products whose operands are carried, known before, or the same each time.
let h, outer, mixed = wave([3, 4], 3), ones(4, 4), zeros(4, 5)
for t in range(12) {
    outer += h.T @ h
    mixed = (xs[t].T @ state.T).T + mixed
    h[0] = h[1] * h[2] + 0.1
    h = h.flip(0)
}
print(outer, mixed)

# Negative indices wrap.
for t in range(-3, 3) { h = h * 0.5 + xs[t] @ u }
print(h)
