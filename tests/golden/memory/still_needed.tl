# `a` is needed later, so `b` cannot take its buffer. `c` can take `b`'s.
let a = sin(arange(4.0))
print(a)
let b = a * 2
print(b)
let c = b * 2
print(c, a.sum())
