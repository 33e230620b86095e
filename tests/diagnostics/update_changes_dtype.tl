let counts = arange(3)
counts /= 2
print(counts)
