let x = zeros(3, dtype=i8)
for i in range(3) {
    x = x.masked_fill(x >= 0, 100 * i)   # fails: i8 cannot hold 200
}
print(x)
