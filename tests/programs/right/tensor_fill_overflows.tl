let scores = zeros(2, dtype=f16)
print(scores.masked_fill(tensor([true, false]), tensor(-1e9)))   # fails: f16 cannot hold
