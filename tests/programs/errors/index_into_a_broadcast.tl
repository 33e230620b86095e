let rows, total = arange(4).expand(3, 4), zeros(4)
for i in range(5) {
    total += rows[i]  # fails: index 3
}
print(total)
