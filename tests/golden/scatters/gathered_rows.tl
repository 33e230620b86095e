# The messages are made and added a slice at a time.
let x, ids = ones(1000, 64), arange(65_536) % 1000
print(zeros_like(x).index_add(0, ids, x[ids] * 2).sum())
