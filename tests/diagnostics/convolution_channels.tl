let image, weight = ones(1, 3, 8, 8), ones(16, 4, 3, 3)
print(conv2d(image, weight))
