print(ones(2, 3).sum(dims=1))
