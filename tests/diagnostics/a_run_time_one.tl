let x = arange(6.0).reshape(3, 2)
for t in range(3) { print(x[t:t + 1] + x) }
