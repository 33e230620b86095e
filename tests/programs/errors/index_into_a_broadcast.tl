let rows = arange(4).expand(3, 4)
for i in range(5) {
    print(rows[i].sum())  # fails: index 3
}
