let logits = zeros(2, 4)
print(cross_entropy(logits, tensor([1, -1])))  # fails: -1 out of range 4
