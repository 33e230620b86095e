# Convolutions of halves, forwards and for both gradients, are on tensor cores.
# counts: scalar_share <= 0.05 and bank_conflict_share <= 0.05
# also: CUDA_SIM_CUBLAS=0
# tiny: 0.02
fn wave(a, b, c, k) => (arange(a * b * c * c) ** 2 * k % 1009 / 5000 - 0.1).reshape(a, b, c, c).bfloat16()
@cuda let inputs = [wave(4, 64, 28, 3), wave(64, 64, 3, 5), wave(128, 64, 3, 7), wave(64, 128, 1, 11)]
fn loss(a) => conv2d(silu(conv2d(silu(conv2d(a[0], a[1], padding=1)), a[2], stride=2, padding=1)), a[3]).float().square().sum()
let value, slopes = value_and_grad(loss)(inputs)
print(log(value), log(stack([g.float().norm() for g in slopes])))
