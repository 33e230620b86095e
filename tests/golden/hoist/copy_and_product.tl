# The copy of `w` and `w @ w` leave the loop. The cheap `w * 2` stays, to be fused.
@cpu let w = ones(4, 4)
@cuda let x = ones(4, 4)
@cuda for _ in range(10) { x = x @ (w @ w) + w * 2 }
print(x)
