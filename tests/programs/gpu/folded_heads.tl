# All 12 products of an attention layer in f32 go to cuBLAS, although folding the heads leaves some with no single stride.
# counts: gemms >= 12
# tiny: 0.002
fn wave(rows, k) => (arange(rows * 256) ** 2 * k % 1009 / 10090 - 0.05).reshape(rows, 256)
@cuda let inputs = [wave(128, 3).reshape(2, 64, 256) * 10] + [wave(256, k) for k in [5, 7, 11, 13]]
fn loss(a) {
    let q, k, v = [linear(a[0], w).reshape(2, 64, 4, 64).transpose(1, 2) for w in a[1:4]]
    linear((tanh(q * k) + v).transpose(1, 2).reshape(2, 64, 256), a[4]).square().sum()
}
print(log(stack([g.norm() for g in grad(loss)(inputs)])))
