# A reshape and a loop's first iteration share their operand's buffer, which an update must then leave alone.
let a = arange(6) * 1
let b = a.reshape(2, 3)
let c = a
for i in range(2) {
    b[i] += 10
    c *= 2
}
let d, e = a, a
for _ in range(3) { d, e = e + 1, d }
a[::-1] = a
print(a, b, c, d, e)
