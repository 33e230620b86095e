# tiny: 0
# Each result is rounded, also where its reader is in the same kernel.
for dtype, big in [[f16, 2048.0], [bf16, 256.0]] {
    let x = tensor([big, 3.0], dtype=dtype)
    print(x + 1 - x, (x + 1 == x), (x / 3 * 3 - x).float() * 1000)
    print((sum(cat([x[:1], ones(1, dtype=dtype)])) - big).float())
    print((stack([x, x]) @ tensor([1.0, 0.125], dtype=dtype) - big).float())
    print(((exp(x[1]) - 20).float() * 1000))
}
let y = tensor([300.0, 1.0], dtype=f16)
print(isinf(y * y), y * y / 300, where(y > 2, y * y, 0) - 1, isinf(y @ y), isinf(sum(y * 200 + 4000)))
print((tensor([1.5, 0.3], dtype=f16) - 0.1).float() * 1000, (tensor([1.5, 0.3], dtype=f16) * 0.1).float() * 1000)
