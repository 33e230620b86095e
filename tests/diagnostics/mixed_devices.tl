@cuda let model = eye(3)
@cpu let batch = ones(2, 3)
print(batch @ model)
