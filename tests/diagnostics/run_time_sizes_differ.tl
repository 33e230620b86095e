let x, n = arange(10.0), tensor(3).item()
print(x[:n] + x[n:])
