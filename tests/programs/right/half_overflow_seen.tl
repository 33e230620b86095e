# An f16 product that overflows is infinite for every reader, the first one too.
let y = tensor([20000.0, 1.0], dtype=f16) * 100
print(isfinite(y).all())
print(y)
