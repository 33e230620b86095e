print(grad(fn(w) => w * w)(ones(3)))
