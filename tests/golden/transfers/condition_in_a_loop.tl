@cuda let x = ones(4)
while x.sum() < 100 { x *= 2 }
print(x)
