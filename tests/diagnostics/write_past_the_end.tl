let cache, position = zeros(2, 8, 4), 6
cache[:, position:position + 3] = ones(2, 3, 4)
print(cache)
