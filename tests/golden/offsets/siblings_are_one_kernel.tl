# The three rows share a kernel, whose store keeps its constant offset. The sum has no sibling, and is left alone.
let x = tensor([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0], [7.0, 8.0]])
print(x[1].exp(), x[2].exp(), x[3].exp(), x[1].sum())
