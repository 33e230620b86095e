# report: 4 * MiB <= peak < 5 * MiB
# Rows that are read before an update and used after it are stored, so that the target need not be copied.
let table = sin(arange(1024 * 1024) % 1000).reshape(1024, 1024)
for i in range(5) {
    let old = table[i]
    table[i] = table[i + 1]
    table[i + 1] = old * 2
}
print(table[:7, 1])
