# However a small part of a tensor is read before a write, the write is made in place.
# report: clone_bytes == 0
let n = 200

# The part is used in a later loop, which writes too.
let a = ones(n, 50)
for i in range(n) {
    let old = a[i, :2]
    for j in range(i % 3) { a[i, j] = old.sum() + j }
}
print(a.sum())

# The write is in a branch, and the part is used after it.
let b, total = ones(n, 50), tensor(0.0)
for i in range(n) {
    let old = b[i]
    if i % 2 == 0 { b[i] = 3 }
    total += old.sum()
}
print(total, b.sum())

# The write is a scatter, and the read goes through a reshape.
let c, seen = ones(n, 5, 10), tensor(0.0)
for i in range(n) {
    let old = c.flatten()[i * 50] * 2
    c[tensor([0, 1]) * i] = 0
    c[i, 1] *= 2
    seen += old
}
print(seen, c.sum())

# The value reads another part of its target.
let d = ones(n, 50)
for t in range(1, n) { d[t] = d[t - 1] + 1; d[t - 1] += d[t] }
for t in range(n // 2) { d[t], d[n - 1 - t] = d[n - 1 - t], d[t] }
print(d[0, 0], d[-1, 0])

# A product reads a prefix, and its result is used after the write.
let e, sums = ones(n, 50), tensor(0.0)
for t in range(n) {
    let scores = e[:t + 1] @ ones(50)
    e[t] = 0
    sums += scores.sum()
}
print(sums)

# The old tensor is read after the write.
let f, lost = ones(n, 50), tensor(0.0)
for t in range(n) {
    let before = f
    f[t] = 0
    lost += before[t, 0]
}
print(lost, f.sum())
