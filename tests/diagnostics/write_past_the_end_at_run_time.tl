let cache = zeros(2, 8, 4)
for position in range(0, 12, 2) { cache[..., position:position + 2, :] = ones(2, 4) }
print(cache)
