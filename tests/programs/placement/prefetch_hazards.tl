# schedules: 2
@cpu let data = arange(12.0).reshape(6, 2)
let total = zeros(2)
@cuda for i in range(6) {
    total += data[i] * (i + 1)
    data[(i + 1) % 6] = total
    if total[1] > 100 { break }
}
print(total, data)

let rest = 0
@cuda for i in range(100) {
    if i == 6 { break }
    rest += data[i].sum()
}
print(rest)
