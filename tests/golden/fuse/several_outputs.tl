let x, v = ones(8), zeros(8)
for _ in range(100) {
    v -= 0.1 * sin(x)
    x += 0.1 * v
}
print(x)
