# Halves with a learned bias, a run-time length, shared heads and dropout, and a second derivative, against f32.
# tiny: 0.001
let n = int(tensor(70))
@cuda let operands = [randn(1, 4, n, 16), randn(1, 2, n, 16), randn(1, 2, n, 16), randn(4, n, n)].to(f16)
@cuda let slope = randn(1, 4, n, 16)
fn loss(a) {
    seed(3)
    (scaled_dot_product_attention(a[0], a[1], a[2], a[3], 0.25, true, enable_gqa=true) * slope).sum()
}
fn agrees(found, expected) => (found - expected).norm() < 0.003 * expected.norm()
print([agrees(a, b) for a, b in zip(grad(loss)(operands), grad(loss)(operands.to(f32)))])

fn curvature(x) => grad(fn(x) => grad(fn(x) => attention(x, x, x).float().square().sum())(x).float().sum())(x)
let small = operands[0][:, :1, :6]
print(agrees(curvature(small), curvature(small.float())))
