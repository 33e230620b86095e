fn loss(w) => square(w).sum()
print(grad(loss)(w=ones(3)))
