# An infinity reaches only the outputs that it is multiplied into, whatever the stride, dilation and padding.
let x, w = ones(2, 2, 4, 5), ones(2, 3, 3, 2)
let wild_x, wild_w = x, w
wild_x[0, 1, 2, 2], wild_w[1, 0, 0, 1] = inf, -inf
for stride, dilation, padding in [[2, 1, 0], [3, 2, 1], [1, 2, 0], [[4, 1], 1, [0, 1]]] {
    let spread = fn(x, w) => conv_transpose2d(x, w, stride=stride, dilation=dilation, padding=padding)
    print([[isnan(y).sum(), isinf(y).sum()] for y in [spread(wild_x, w), spread(x, wild_w)]])
}
