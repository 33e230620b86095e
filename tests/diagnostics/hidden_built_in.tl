let sum = 0
print(sum(ones(3)))
