print(ones(3, 3).cdist(ones(3, 3)))
