print(vmap(fn(x) => if x.sum() > 0 { x } else { -x })(randn(3, 2)))
