# An output of a convolution depends only on its own window.
# These filters copy each channel, so their zeros must remove a neighbour however large it is.
let w = zeros(16, 16, 3, 3)
w[:, :, 1, 1] = eye(16)
let x = ones(1, 16, 8, 8)
x[0, 0, 3, 3] = -1e9
print(conv2d(x, w, padding=1)[0, 0, 2:5, 2:5])

# Positive inputs give positive outputs, and an infinity reaches nine pixels of each.
let y = full([1, 16, 12, 12], 1e-6)
y[0, :, 5, 5] = 1e12
let weights = linspace(1e-9, 1.0, 16 * 16 * 9).reshape(16, 16, 3, 3)
print((conv2d(y, weights) > 0).all())
y[0, 0, 5, 5] = inf
print(isinf(conv2d(y, weights)).sum(), isnan(conv2d(y, weights)).sum())
