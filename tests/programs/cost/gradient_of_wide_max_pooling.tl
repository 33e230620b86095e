# report: peak <= 4 * MiB
# The gradient needs no element for each place of each window, which would take 34 MiB.
let image = sin(arange(4 * 48 * 48).float()).reshape(4, 48, 48)
print(grad(fn(x) => max_pool2d(x, 31, 1, 15).square().sum())(image).abs().sum())
print(grad(fn(x) => max_pool2d(x.reshape(4, 1, -1), [1, 501], 1).square().sum())(image).abs().sum())

# A tie goes to the first element that is not padding, and NaNs to the last.
let ties = tensor([[[1.0, 2, 2, 0], [2, 2, nan, 1], [nan, 0, 1, nan], [-inf, -inf, 1, 1]]])
for x in [ties, full([1, 3, 3], -inf), ones(1, 3, 4)] {
    for stride in [1, 2] { print(grad(fn(x) => max_pool2d(x, 3, stride, 1).sum())(x).flatten()) }
}
