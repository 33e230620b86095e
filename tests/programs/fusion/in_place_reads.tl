# Rolls, paddings and concatenations that the CPU reads in place, and a scatter that it does in slices.
fn data(rows, columns) => (arange(rows * columns) ** 2 % 101 - 50).float().reshape(rows, columns)
let u, weights = data(150, 130), data(150, 130).flip(0)
let stencil = roll(u, 1, 0) + roll(u, -2, 1) - 2 * u + pad(u[1:, :-1], [1, 0, 0, 1], value=7)
print((stencil * weights).sum(), stencil[0, :3], stencil[-1, -3:])
print((cat([u[:, :30] * 2, u[:, 30:]], 1) * weights).sum())
print(grad(fn(u) => (roll(u, 3, 1) * u * weights).sum())(u)[7, :4])

@cpu {
    let x, sources = data(500, 64), arange(33_001) ** 2 % 500
    let sums = zeros_like(x).index_add(0, arange(33_001) * 7 % 499, x[sources] * (sources % 3)[:, none])
    print(sums[0, :3], sums[498, -2:], sums[499, 0], sums.double().sum())
}
