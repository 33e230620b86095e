# The messages are needed whole anyway.
let x, ids = ones(1000, 64), arange(65_536) % 1000
let messages = x[ids] * 2
print(zeros_like(x).index_add(0, ids, messages).sum(), messages.amax())
