# `total` starts as an int and `rows` with a constant size. Both are wider from the first iteration.
let total, rows = 0, zeros(0, 2)
for t in range(100) {
    rows = cat([rows, ones(1, 2) * t])
    total += rows.sum()
}
print(total)
