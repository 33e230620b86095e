let gain = ones(5 + 8)
print(layer_norm(ones(2, 12), [12], gain))
