@cuda let there = {w: tensor([1, nan, inf]), steps: [3, 0.5]}
@cpu let here = {steps: [tensor(3), 0.50001], w: tensor([1.00005, nan, inf], dtype=f64)}
assert_close(there, here)
assert_close(100, 109, rtol=0.1, atol=0)
print("close")
