# Keyword arguments reach the function, whatever they are called.
fn loss(w, x, scale=1.0, arguments=0.0, named=false) => (x * (if named { w * w } else { w })).sum() * scale + arguments
let w, x = tensor([1.0, 2.0]), tensor([3.0, 4.0])
print(grad(loss)(w, x, scale=2.0))
print(value_and_grad(loss)(w, named=true, x=x, arguments=100.0))
print(grad(fn(w, extra=0) => (w.sum(), extra), has_aux=true)(w, extra=7))
