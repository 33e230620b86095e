let weights = ones(3)
print(wieghts.sum())
