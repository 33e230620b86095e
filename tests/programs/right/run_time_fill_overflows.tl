let h = zeros(3, dtype=f16)
for i in range(3) {
    h[i] = 40000 * i   # fails: f16 cannot hold 80000
}
print(h)
