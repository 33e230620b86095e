print(grad(fn(model) => model.w.sum())({w: ones(3), name: "tiny"}))
