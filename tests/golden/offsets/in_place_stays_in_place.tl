# An update that loads where it stores passes one number for both, so it can still work in place.
let x = arange(64.0).reshape(8, 8).cumsum(0)
x[1] *= 2
x[5] *= 2
print(x)
