fn scale(x, factor, shift=0) => x * factor + shift
print(scale(ones(2)))
