# Loops whose launches run in batches, and some that only come close.
let start = arange(3000) / 3000
fn show(x) => print(x[::701], x.mean())

# Carried values that rotate, with a number that changes, over several batches.
let old, u = start, start
for i in range(1100) { old, u = u, 1.9 * u - 0.95 * old + 0.001 * sin(0.1 * i) }
show(old)
show(u)

# A `while` with a carried number, a branch on the host, and values of two dtypes.
let x, count, t = start + 0, zeros(3000, dtype=i64), 0.0
while t < 2 {
    let rate = if t > 1 { 0.75 } else { 1.25 }
    x, count = x * rate + 0.01, count + (x > 0.4321)
    t += 0.125
}
show(x)
print(count.sum(), t)

# Each point needs the others, and each iteration has a row of its own.
let w, y, path = cos(arange(400)).reshape(20, 20) / 9, start[:20] + 1, zeros(30, 20)
for i in range(100) {
    y = tanh(w @ y) + roll(y, 1) * 0.5 + start[i]
    path[i] = y
    if i == 24 { break }
}
print(y[:4], path.sum(1)[22:27])

# Two names for one tensor, and a tensor that is used afterwards.
let a, b, kept = start + 1, start + 2, start + 3
let c = kept
for _ in range(9) {
    a = a * 0.5 + b * 0.25
    b = a
    c[:10] += 1
}
show(b)
print(c[8:12], kept[8:12])

# Sizes that only the run knows.
let part = start[:int(tensor(40))] + 1
for i in range(20) { part = sqrt(part + i) }
print(part[::13])
