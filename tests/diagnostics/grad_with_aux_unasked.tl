print(grad(fn(w) => (w.sum(), w * 2))(ones(3)))
