# These powers are computed without `pow`.
let x = tensor([-inf, -2.0, -0.0, 0.0, 1e-12, 0.3, 1e12, inf, nan])
for exponent in [-4, -3, -2.5, -2, -1.5, 1.5, 2.5, 3.5, 4] { print(x ** exponent) }
print(tensor([-3, 0, 5]) ** 4, tensor([3.0], dtype=f16) ** -1.5)
