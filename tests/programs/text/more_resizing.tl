# tiny: 0.0001
let x = (arange(7 * 9) ** 2 % 31 / 31).reshape(1, 1, 7, 9)
let bytes = (x * 255).to(u8)
print(interpolate(x, [9, 4], mode="bicubic", align_corners=true)[0, 0], interpolate(x, [1, 13], mode="bicubic")[0, 0])
print(interpolate(x, [10, 3], mode="bicubic", antialias=true)[0, 0, :3], interpolate(x[..., :1, :2], [2, 5], mode="bicubic")[0, 0])
print(interpolate(bytes, [4, 12], mode="bicubic", antialias=true)[0, 0], interpolate(bytes, [3, 13], mode="bicubic")[0, 0])
print(interpolate(x[0], scale_factor=0.6, mode="linear")[0, 1], interpolate(x[0], 4, mode="area")[0, 1], interpolate(x[none], [1, 2, 2], mode="area"))
print(grad(fn(x) => interpolate(x, [3, 3], mode="bicubic").square().sum())(x)[0, 0, 3])
