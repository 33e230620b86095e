# Numbers and 0-d tensors beside dtypes that cannot hold them.
let h, b = tensor([0.1, 2048.0, 3.0], dtype=f16), tensor([0.1, 256.0], dtype=bf16)
print(h == 0.1, h < 0.1, h >= 2049, b == 0.1, h % 2049, h.where(h > 1, 0.1) == h, clamp(h, 0.1) == h)
print(h[:1] * tensor(1e5), h / tensor(1e5), (h * tensor(2.0, dtype=f64)).dtype, h[:1] * 1e5)

let u, i = tensor([0, 44, -1], dtype=u8), tensor([-128, 3, 44], dtype=i8)
print(u, u == -1, u < 300, u // 300, 300 % i, u + 300, full_like(u, -9), clamp(u, -1, 100))
let tenth, large = float(tensor(0.1, dtype=f64)), int(tensor(300))
print(h == tenth, u == large, i % large)

print(clamp(i, tensor(1), tensor([2.5, 2.5, 50.0])), clamp(i, 3, 1), clamp(h, nan), clamp(i, tensor(0.5, dtype=f64)).dtype)
print(arange(0, 5, 1.5, dtype=i64), arange(-0.9, 2.1, 2.0, dtype=u8), arange(1, 1.3, 0.1), arange(tensor(2.0)))
print(tensor([1, -8]) << tensor([64, 1]), tensor([1, -8]) >> 64, pow(tensor([2, 1, -1]), tensor([-1, -2, -3])))
print(tensor([257.0, 259.0, 1.00390625]).to(bf16).to(f32), sin(tensor([1e4, 1e6, 1e8])), 1 / (zeros(1) * -0.0))
