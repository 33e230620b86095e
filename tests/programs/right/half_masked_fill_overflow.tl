# PyTorch refuses a fill value that f16 cannot hold.
let s = zeros(2, 2, dtype=f16)
print(softmax(s.masked_fill(tensor([[true, true], [false, true]]), -1e9), -1))  # fails: f16
