# schedules: 2
@pinned let host = full([2_000_000], 3.0)
let total = 0
for i in range(6) {
    @cuda let copy = host
    host[-1] = 99.0 + i
    total += copy.long().sum()
}
print(total, host[-1])
