let xs, w = ones(10, 2, 2), ones(2, 2)
let h = zeros(2, 2)
# The last index is out of range.
for t in range(11) { h = h * (xs[t] @ w) }
# The loop may stop early.
for x in xs {
    h += x @ w
    if h[0, 0] > 3 { break }
}
# Each iteration needs the sum so far.
for _ in range(10) { h += h @ w }
# Every iteration's operand would be copied, and that is too much.
let wide = ones(4200, 2)
for x in ones(2000, 70) { h = tanh(h + x.expand(120, 70).T.reshape(2, 4200) @ wide) }
print(h)
