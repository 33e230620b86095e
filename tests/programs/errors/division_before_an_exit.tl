let x, y, d = arange(4) + 100, ones(4, dtype=i64), tensor([3, 9, 9, 9])
for i in range(6) {
    x = x // (d - i)  # fails: by zero
    if i == 3 { exit(0) }
    y = y * 2
}
print(x, y)
