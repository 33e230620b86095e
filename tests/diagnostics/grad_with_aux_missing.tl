print(grad(fn(w) => w.sum(), has_aux=true)(ones(3)))
