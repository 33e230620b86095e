# tiny: 0
# Only the result has to fit in f16, not the sums and products on the way to it.
let x, bias = full([1, 2], 200.0, dtype=f16), full([1], -60000.0, dtype=f16)
print(linear(x, x, bias))
print(conv2d(x[..., none, none], x[..., none, none], bias).flatten())
print(conv_transpose2d(x[..., none, none], x.T[..., none, none], bias).flatten())
let v = tensor([300.0, 300.0, 1.0], dtype=f16)
print(einsum("i,i->", v, v * tensor([1.0, -1.0, 1.0], dtype=f16)), norm(v), mean(v * 200), layer_norm(v, [3]))
