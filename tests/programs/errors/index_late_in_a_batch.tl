let table, ids = arange(40.0), tensor([0, 1])
let total = zeros(2)
for i in range(60) {
    total += table[ids + i]  # fails: index 40
    total *= 1 // (50 - i)
}
print(total)
