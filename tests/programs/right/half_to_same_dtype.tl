# The manual says that `.to(f16)` always rounds.
let x = tensor([20000.0], dtype=f16)
print((x * 100).to(f16).float())
