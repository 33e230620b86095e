let layers = [ones(1), ones(2)]
for i in range(5000) { print(layers[i % 2]) }
