print(ones(3, 3).batches(2))
