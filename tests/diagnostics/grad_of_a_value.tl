fn loss(w) => square(w).sum()
print(grad(loss(ones(3))))
