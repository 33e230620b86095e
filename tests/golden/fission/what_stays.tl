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
print(h)
