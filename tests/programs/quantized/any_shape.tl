# Each product gives what it does with the weights decoded first, and so does each gradient.
fn data(rows, columns) => arange(rows * columns).float().sin().reshape(rows, columns)
for bits, rows, outputs, depth in [(4, 1, 37, 96), (8, 3, 5, 32), (4, 21, 70, 160), (8, 70, 33, 64)] {
    let q, x = quantize(data(outputs, depth), bits), data(rows, depth).cos()
    let w = dequantize(q)
    assert_close(linear(x, q, w[:, 0]), linear(x, w, w[:, 0]), atol=1e-4)
    assert_close(grad(fn(x) => linear(x, q).square().mean())(x), grad(fn(x) => linear(x, w).square().mean())(x), atol=1e-4)
    assert_close(embedding(tensor([4, 0, 4]), q), w[[4, 0, 4]])
}
let q, x = quantize(data(6, 64), 4), data(3, 64)
assert_close(linear(x.double(), q), linear(x.double(), dequantize(q).double()))
assert_close(linear(x.bfloat16(), q), linear(x.bfloat16(), dequantize(q).bfloat16()), rtol=0.02, atol=0.05)
assert_close(vmap(fn(row) => linear(row, q))(x), linear(x, q), atol=1e-4)
print("equal")
