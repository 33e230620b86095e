# Equal products cancel exactly, unless a multiplication is fused into the addition after it.
# tiny: 0
let a, b = tensor([0.1, 0.7, 1.3]), tensor([0.3, 1.9, 2.3])
print(a * b - b * a)
print(a.double() / 7 * b.double() - b.double() * (a.double() / 7))

let big, x = linspace(1e18, 7e18, 100), linspace(1.1e9, 3.3e9, 100)
print((big * x + (-big) * x).abs().max())

# The distance from a point to itself, by the expanded square.
let points = tensor([0.1, 0.7, 1.3, 2.9])
let p, q = points[:, none], points[none]
print(sqrt(p * p + q * q - 2 * p * q).diagonal())

# The same in the epilogue of a product, and before a reduction.
let product = linspace(0.1, 3.0, 64).reshape(8, 8) @ linspace(0.3, 2.0, 64).reshape(8, 8)
print((product * 0.7 + (-product) * 0.7).abs().max())
print((big * x + (-big) * x).reshape(10, 10).sum(1).abs().max())
