let x = ones(3)
x += ones(3, 1)
print(x)
