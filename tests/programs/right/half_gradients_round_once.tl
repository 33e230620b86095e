# tiny: 0
# A derivative's own terms may leave f16's range, as 1e5 and the cube of 100 do here.
let small = tensor([1e-4], dtype=f16)
print(grad(fn(x) => (x * 1e5).float().sum() / 64)(small))
print(grad(fn(x) => rsqrt(x).float().sum() / 64)(small))
# 4,096 windows add 1 to the middle element, and f16 counts only to 2,048.
print(grad(fn(x) => x.unfold(0, 4096, 1).float().sum())(zeros(8191, dtype=f16))[4095])
