# The overflow check of f16 loss scaling sees the infinity.
let w = tensor([1.0, 2.0], dtype=f16)
let x = tensor([300.0, 1.0], dtype=f16)
let g = grad(fn(w) => (w * x).float().sum() * 1024)(w)
if isfinite(g).all() { w -= 0.001 * g / 1024 } else { print("overflow: step skipped") }
print(g, w)
