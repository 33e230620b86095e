let like = {layer: [zeros(1)]}
print(load("shards.safetensors.index.json", like=like))   # fails: layer.1 list
