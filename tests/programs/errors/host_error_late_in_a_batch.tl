let rows, total = rand(30, 4), zeros(4)
for i in range(60) {
    total = total * 0.5 + rows[i]  # fails: index 30
}
print(total)
