fn forever(x) => forever(x + 1)
print(forever(ones(1)))
