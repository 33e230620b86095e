let x = arange(10)
print(x[x > 3].split(2))
