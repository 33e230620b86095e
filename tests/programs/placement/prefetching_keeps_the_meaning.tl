# flags: --device cpu
# schedules: 2
# report: 10 * prefetched_bytes >= 7 * up_bytes
@cpu let data = sin(arange(70.0)).reshape(10, 7)

# The random numbers keep their order, although the next iteration's noise is made early.
fn noisy_sums(device) {
    seed(5)
    let total = 0.0
    for batch in batches(data, 3, shuffle=true) {
        @cpu let noisy = batch + rand(batch.shape)
        @on(device) let sum = (noisy * rand(7)).sum()
        total = total / 2 + sum.item()
    }
    total, rand(1).item()
}
assert_close(noisy_sums(cuda), noisy_sums(cpu))

# The iteration after the last would index out of range, by a number and then by a tensor.
@cuda for i in range(100) {
    let sum = (data[i] * 2).sum()
    print(sum)
    if i + sum * 0 >= 9 { break }
}
@cpu let rows = tensor([[0, 1], [4, 2], [3, 10]])
for i in range(3) {
    let sum = data[rows[i]].cuda().sum()
    print(sum)
    if i + sum * 0 >= 1 { break }
}

# Where the next slice starts is carried from iteration to iteration.
let at, length = 0, 1
@cuda while at < 9 {
    print((data[at:at + length] * 2).sum())
    at += length
    length += 1
}
