fn loss(w, x) => (w * x).sum()
print(grad(loss)(ones(3)))
