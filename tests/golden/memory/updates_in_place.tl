# The first update reads its target only where it writes. The second does not, so its value is computed first.
let u = zeros(4, 8)
for t in range(1, 4) {
    u[0] += 1
    u[t] = u[t - 1] * 2
}
print(u)
