# The iterations of such a loop go to the device many at a time, unless one differs from the last.
let start = arange(70) / 70
let x, v = start, zeros(70)
for _ in range(1030) {
    v -= 0.001 * sin(x)
    x += 0.001 * v
}
print(x[-2:], v[-2:], start[-2:])

let root = tensor(1.0)
for _ in range(6) { root = (root + 2 / root) / 2 }
print(root)

let counted = zeros(3)
for iteration in range(9) { counted = counted * 2 + iteration }
print(counted)

let a, b = arange(3), ones(3, dtype=i64)
for _ in range(9) { a, b = a + b, a * 2 }
print(a, b)

let c, d = arange(3), ones(3, dtype=i64)
for _ in range(9) { c, d = d, c + d }
print(c, d)

let part = arange(5)
for _ in range(9) { part[2:] *= 2 }
print(part)

for iterations in range(3) {
    let doubled = ones(2)
    for _ in range(iterations) { doubled *= 2 }
    print(doubled)
}
